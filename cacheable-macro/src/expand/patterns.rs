//! Patterns, wherever they stand.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Expr, Ident, Path};

use crate::parse::{Pattern, Target};
use crate::tokens::{self, private};

pub struct Patterns<'a> {
    pub krate: &'a TokenStream,
}

impl Patterns<'_> {
    fn table(&self, table: &Path) -> TokenStream {
        let krate = self.krate;
        quote!(#krate::__expansion::table_of::<#table>())
    }

    /// An `Option` of a column with its value.
    pub fn term(
        &self,
        table: &Path,
        column: &Ident,
        written: &Expr,
        value: impl ToTokens,
    ) -> TokenStream {
        let krate = self.krate;
        let field = quote!(<#table as #krate::Table>::BY.#column);
        if matches!(written, Expr::Path(it) if it.path.is_ident("None")) {
            return quote!(#field.unnamed());
        }
        let value = tokens::located_at(written, quote!(&(#value)));
        quote!(#field.is(#value))
    }

    /// A pattern of the columns that `term` gives something for.
    pub fn pattern(
        &self,
        Pattern { table, columns }: &Pattern,
        mut term: impl FnMut(&Ident, &Expr) -> Option<TokenStream>,
    ) -> TokenStream {
        let (krate, table) = (self.krate, self.table(table));
        let terms = columns.iter().filter_map(|(column, value)| term(column, value));
        quote!(#krate::__expansion::Pattern::of(#table) #(.with(#terms))*)
    }

    pub fn as_written(&self, pattern: &Pattern) -> TokenStream {
        self.pattern(pattern, |column, value| Some(self.term(&pattern.table, column, value, value)))
    }

    pub fn rows(&self, targets: &[Target]) -> TokenStream {
        let (krate, patterns) = (self.krate, private("patterns"));
        let add = in_loops(targets, &Expr::to_token_stream, &mut |target| match target {
            Target::Rows(pattern) => {
                let pattern = self.as_written(pattern);
                quote!(#patterns.push(#pattern);)
            }
            _ => unreachable!("checked"),
        });
        quote!({
            #[allow(unused_mut)]
            let mut #patterns = #krate::__expansion::Patterns::new();
            #add
            #krate::Rows(#patterns)
        })
    }
}

/// The statements that `emit` gives for each target, inside the loops that it is written in.
pub fn in_loops(
    targets: &[Target],
    items_of: &impl Fn(&Expr) -> TokenStream,
    emit: &mut impl FnMut(&Target) -> TokenStream,
) -> TokenStream {
    let statements = targets.iter().map(|target| match target {
        Target::Each { item, items, targets } => {
            let (items, inside) = (items_of(items), in_loops(targets, items_of, emit));
            quote!(for #item in #items { #inside })
        }
        other => emit(other),
    });
    statements.collect()
}
