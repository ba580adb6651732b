//! A method's key types, as the runtime knows them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Type;

use super::{Emitter, tuple};
use crate::parse::{KeyPart, Passing, is_float};
use crate::tokens::{self, private};

impl Emitter<'_> {
    fn key_type(&self, ty: &Type) -> TokenStream {
        let krate = &self.krate;
        let key_type = match Passing::of(ty) {
            Passing::Owned(inner) if is_float(inner) => quote!(#krate::key::Bits<#inner>),
            Passing::Owned(inner) => quote!(#krate::key::Owned<#inner>),
            Passing::Borrowed(inner) => quote!(#krate::key::Borrowed<#inner>),
            Passing::OptionBorrowed(inner) => quote!(#krate::key::OptionBorrowed<#inner>),
        };
        tokens::located_at(ty, key_type)
    }

    /// A reference to an owned key part, as the runtime looks it up.
    pub fn view_of_owned(&self, ty: &Type, reference: TokenStream) -> TokenStream {
        let krate = &self.krate;
        if is_float(ty) { quote!(#krate::key::Float::bits(*#reference)) } else { reference }
    }

    /// Evaluates `key(..)` parts, and returns those statements with the borrowed view of each part.
    pub fn evaluate(&self, parts: &[&KeyPart], prefix: &str) -> (TokenStream, Vec<TokenStream>) {
        let evaluate = |(position, KeyPart { ty, value, .. }): (usize, &&KeyPart)| {
            let name = private(&format!("{prefix}{position}"));
            match Passing::of(ty) {
                Passing::Owned(_) => {
                    (quote!(let #name: &#ty = &(#value);), self.view_of_owned(ty, quote!(#name)))
                }
                _ => (quote!(let #name: #ty = #value;), quote!(#name)),
            }
        };
        parts.iter().enumerate().map(evaluate).unzip()
    }

    fn bound_parts(&self) -> Vec<TokenStream> {
        self.method.key_parts().0.iter().map(|part| self.key_type(&part.ty)).collect()
    }

    fn passed_parts(&self) -> Vec<TokenStream> {
        let arguments = self.method.key_arguments().map(|argument| &argument.ty);
        let parts = self.method.key_parts().1.into_iter().map(|part| &part.ty);
        arguments.chain(parts).map(|ty| self.key_type(ty)).collect()
    }

    /// The type of the key parts that a handle's callers pass.
    pub fn passed_key_type(&self) -> TokenStream {
        tuple(self.passed_parts())
    }

    /// The compiler prints equal errors once, so all that are about the return type point at it.
    pub fn at_return_type(&self, generated: TokenStream) -> TokenStream {
        tokens::located_at(&self.method.returns, generated)
    }

    /// Statements that report each type that does not fit, and then define `__types`. `shape` is an
    /// expression whose type says how to store what is returned.
    pub fn declare_types(&self, checks: &TokenStream, shape: &TokenStream) -> TokenStream {
        let (rt, types) = (&self.rt, private("types"));
        let (bound, passed) = (self.bound_parts(), self.passed_parts());
        let parts = bound
            .iter()
            .chain(&passed)
            .map(|part| tokens::located_at(part, quote!(<#part as #rt::KeyPart>::Fits)));
        let value = self.value_type();
        let item = self.at_return_type(quote!(<#value as #rt::Cacheable>::Fits));
        let inferred = self.method.inferred_parts();
        let infer_bound = (!inferred.is_empty()).then(|| {
            let written = bound.iter().map(|part| quote!(#rt::returns::<#part>()));
            let inferred = inferred.iter().map(|value| {
                tokens::located_at(
                    value,
                    quote!(#rt::key_part(#rt::Probe::of(&(#value)).key_type())),
                )
            });
            let all = tuple(written.chain(inferred));
            quote!(#types.infer_bound(#all);)
        });
        let bound = if inferred.is_empty() { tuple(&bound) } else { quote!(_) };
        let passed = tuple(&passed);
        // A branch that is never taken is type-checked, but no code is generated for it.
        quote! {
            #(let _: #parts;)*
            let _: #item;
            let #types = #rt::Types::<(#bound, #passed, _)>::NEW;
            if false {
                #checks
                #infer_bound
                #types.infer(#shape);
            }
        }
    }
}
