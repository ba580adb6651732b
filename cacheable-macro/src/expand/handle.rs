//! The function that returns a method's handle.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Generics, Ident, Token, TypeParamBound, WherePredicate};

use super::Emitter;
use crate::method::handle_name;
use crate::parse::{Argument, Function, parameter_name};
use crate::tokens::{self, private};

impl Emitter<'_> {
    pub fn handle(&self) -> Vec<TokenStream> {
        let (method, krate) = (self.method, &self.krate);
        let Function { attrs, sig, body, .. } = &method.function;
        let (name, generics) = (handle_name(&sig.ident), self.handle_generics());
        let where_clause = &generics.where_clause;
        let receiver = method.function.receiver().map(|receiver| quote!(&#receiver,));
        let arguments =
            method.handle_arguments().into_iter().map(|Argument { name, pattern, ty }| {
                let pattern = pattern.as_ref().map_or(name as &dyn ToTokens, |pattern| pattern);
                let ty = tokens::elide_lifetimes(ty);
                quote!(#pattern: #ty)
            });
        let (key_type, value_type) = (self.passed_key_type(), self.value_type());
        let body = body.as_ref().map_or(quote!(;), |_| {
            let (rt, layout, method) = (&self.rt, self.layout(), private("method"));
            let types = self.declare_types(&quote!(), &quote!(#rt::Bare::of(#layout)));
            let bypass = self.offer_bypass();
            let (find_method, (parts, bound)) = (self.find_method(), self.bind_parts());
            let options = self.options(false);
            let handle =
                self.at_return_type(quote!((#method).handle(#bound, #method.options() #options)));
            quote!({ #bypass #types #find_method #parts #handle })
        });
        let attrs = attrs.iter().filter(|attr| applies_to_handle(attr));
        let doc = format!(" The cache entries of `{}`.", sig.ident.unraw());
        let returns = self.at_return_type(quote!(#krate::Handle<#key_type, #value_type>));
        let vis = self.handle_visibility();
        let function = self.at_return_type(quote! {
            #vis fn #name #generics(#receiver #(#arguments),*) -> #returns #where_clause #body
        });
        let attrs = quote!(#(#attrs)*);
        let items = [quote!(#[doc = #doc] #function)].into_iter().chain(self.beside_handle());
        items.map(|item| quote!(#attrs #item)).collect()
    }

    /// The method's own, but generated as far as lints can tell.
    pub fn handle_visibility(&self) -> TokenStream {
        tokens::rewrite(&self.method.function.vis, &|rest| {
            tokens::is_word(rest.first(), "pub").then(|| (1, quote!(pub)))
        })
    }

    /// The method's generics, less the incidental ones and every bound that names one.
    pub fn handle_generics(&self) -> Generics {
        let mut generics = self.method.function.sig.generics.clone();
        let (incidental, kept): (Vec<_>, Vec<_>) =
            generics.params.into_iter().partition(|parameter| self.method.is_incidental(parameter));
        let is_free = |tokens: &dyn ToTokens| {
            incidental
                .iter()
                .all(|parameter| tokens::find_word(tokens, parameter_name(parameter)).is_none())
        };
        let prune = |bounds: &mut Punctuated<TypeParamBound, Token![+]>| {
            *bounds = bounds.iter().filter(|bound| is_free(bound)).cloned().collect();
        };
        generics.params = kept.into_iter().collect();
        generics.type_params_mut().for_each(|parameter| prune(&mut parameter.bounds));
        if let Some(clause) = &mut generics.where_clause {
            let keep = |predicate| match predicate {
                // `#[async_trait]` adds `Self: Sync + 'async_trait`, which is about the future alone.
                WherePredicate::Type(predicate)
                    if tokens::is_word(tokens::trees(&predicate.bounded_ty).first(), "Self")
                        && !is_free(&predicate) =>
                {
                    None
                }
                WherePredicate::Type(mut predicate) if is_free(&predicate.bounded_ty) => {
                    prune(&mut predicate.bounds);
                    (!predicate.bounds.is_empty()).then_some(WherePredicate::Type(predicate))
                }
                _ => None,
            };
            clause.predicates =
                std::mem::take(&mut clause.predicates).into_iter().filter_map(keep).collect();
        }
        generics
    }
}

fn applies_to_handle(attribute: &Attribute) -> bool {
    let path = attribute.path();
    let is_hidden = || attribute.parse_args::<Ident>().is_ok_and(|word| word == "hidden");
    path.is_ident("cfg") || path.is_ident("allow") || path.is_ident("doc") && is_hidden()
}
