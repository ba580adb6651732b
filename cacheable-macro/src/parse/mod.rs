//! Reads the attributes and the functions under them.

mod duration;
mod function;
mod options;
mod table;
mod targets;

pub use function::{
    Argument, Borrow, Flavor, Function, Passing, is_float, last_argument_of, parameter_name,
    types_and_constants, ungroup, variables_in,
};
pub use options::{KeyPart, NotFound, Options, Single, Time};
pub use table::{Column, Table};
pub use targets::{Pattern, Target, Targets};

/// Looks through the invisible group around an expression that came from `macro_rules!`.
fn ungroup_expr(expr: syn::Expr) -> syn::Expr {
    match expr {
        syn::Expr::Group(group) => ungroup_expr(*group.expr),
        other => other,
    }
}
