//! `#[derive(Table)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Type;

use super::runtime_crate;
use crate::parse::{Column, Table, last_argument_of, ungroup};
use crate::tokens;

pub fn expand(Table { ident, generics, name, columns, runtime }: &Table) -> TokenStream {
    let krate = runtime_crate(runtime.as_ref());
    let rt = quote!(#krate::__expansion);
    let (parameters, arguments, where_clause) = generics.split_for_impl();
    let by = format_ident!("{ident}Columns");
    let described = columns.iter().map(
        |Column { name, is_fixed, .. }| quote!(#krate::Column { name: #name, is_fixed: #is_fixed }),
    );
    let fields: Vec<_> = columns.iter().map(|column| &column.field).collect();
    let types: Vec<_> = columns.iter().map(|column| value_type(&column.ty, &rt)).collect();
    let values = columns.iter().zip(&types).map(|(Column { name, ty, .. }, value_type)| {
        tokens::located_at(ty, quote!(#rt::Field::<#value_type>::named(#name)))
    });
    quote! {
        #[allow(dead_code, private_interfaces, private_bounds)]
        const _: () = {
            #[doc(hidden)]
            pub struct #by #generics #where_clause {
                #(pub #fields: #rt::Field<#types>,)*
                __table: #rt::PhantomData<fn() -> *const #ident #arguments>,
            }

            impl #parameters #krate::Table for #ident #arguments #where_clause {
                const NAME: &'static str = #name;
                const COLUMNS: &'static [#krate::Column] = &[#(#described),*];
                type By = #by #arguments;
                const BY: Self::By = #by { #(#fields: #values,)* __table: #rt::PhantomData };
            }

            /// A field that only patterns name is not dead code.
            fn name_fields #parameters(row: &#ident #arguments) #where_clause {
                let _ = (row, #(&row.#fields,)*);
            }
        };
    }
}

/// A field's type without its `Option` or reference, and with every form of text as a `String`.
fn value_type(ty: &Type, rt: &TokenStream) -> TokenStream {
    let is_str = |ty: &Type| matches!(ungroup(ty), Type::Path(ty) if ty.path.is_ident("str"));
    match (ungroup(ty), last_argument_of(ty, &["Option"])) {
        (_, Some(inner)) => value_type(inner, rt),
        (Type::Reference(reference), _) => value_type(&reference.elem, rt),
        _ if is_str(ty) || last_argument_of(ty, &["Box", "Arc", "Cow"]).is_some_and(is_str) => {
            quote!(#rt::String)
        }
        _ => quote!(#ty),
    }
}
