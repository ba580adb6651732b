//! Reads the attributes and the functions under them.

mod duration;
mod function;
mod options;
mod targets;

pub use function::{Argument, Flavor, Function, Passing, ungroup};
pub use options::{KeyPart, Options, Time};
pub use targets::{Target, Targets};

/// Looks through the invisible group around an expression that came from `macro_rules!`.
fn ungroup_expr(expr: syn::Expr) -> syn::Expr {
    match expr {
        syn::Expr::Group(group) => ungroup_expr(*group.expr),
        other => other,
    }
}
