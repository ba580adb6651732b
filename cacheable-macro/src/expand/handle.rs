//! The function that returns a method's handle.
//!
//! Its type is also what identifies the method's entries: that type is unique to the method and to
//! each instantiation, it knows nothing of skipped arguments, and both functions can name it.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{GenericParam, Generics, Ident, Token, TypeParamBound, Visibility, WherePredicate};

use super::Emitter;
use crate::method::handle_name;
use crate::parse::Function;
use crate::tokens::{self, private};

impl Emitter<'_> {
    pub fn companion(&self) -> TokenStream {
        let (method, krate) = (self.method, &self.krate);
        let Function { attrs, vis, sig, body } = &method.function;
        let Some(name) = self.companion_name() else {
            return TokenStream::new();
        };
        let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        let generics = self.companion_generics();
        let where_clause = &generics.where_clause;
        if !method.has_handle() {
            return quote!(#(#conditions)* fn #name #generics() #where_clause {});
        }

        let receiver = method.function.receiver().map(|receiver| quote!(&#receiver,));
        let arguments = method.cache_arguments().into_iter().map(|argument| {
            let (name, ty) = (&argument.name, &argument.ty);
            let pattern =
                argument.pattern.as_ref().map_or(name as &dyn ToTokens, |pattern| pattern);
            let ty = tokens::rewrite(ty, &|rest| {
                let is_named =
                    tokens::is_punct(rest.first(), '\'') && !tokens::is_word(rest.get(1), "static");
                is_named.then(|| (2, quote!('_)))
            });
            quote!(#pattern: #ty)
        });
        let (key_type, value_type) = (self.passed_key_type(), self.value_type());
        let body = body.as_ref().map_or(quote!(;), |_| {
            let ((find_method, bound), options) = (self.find_method(false), self.options(false));
            let method = private("method");
            quote!({ #find_method #method.handle(#bound, #options) })
        });
        let doc = format!(" The cache entries of `{}`.", sig.ident);
        quote! {
            #(#conditions)*
            #[doc = #doc]
            #vis fn #name #generics(#receiver #(#arguments),*) -> #krate::Handle<#key_type, #value_type> #where_clause
            #body
        }
    }

    /// Without a handle, an empty function stands in where a closure's type would not do, and where
    /// it is certain that a function can be added.
    fn companion_name(&self) -> Option<Ident> {
        let method = self.method;
        let Function { vis, sig, .. } = &method.function;
        if method.has_handle() {
            return Some(handle_name(&sig.ident));
        }
        let is_incidental_type = |parameter| {
            !matches!(parameter, &GenericParam::Lifetime(_)) && method.is_incidental(parameter)
        };
        let closure_would_split = sig.generics.params.iter().any(is_incidental_type)
            || tokens::find_impl_trait(&sig.inputs).is_some();
        let is_inherent = method.has_self_type() && !matches!(vis, Visibility::Inherited);
        let is_cache_generic = method
            .cache_arguments()
            .iter()
            .any(|argument| tokens::find_impl_trait(&argument.ty).is_some());
        (closure_would_split
            && !is_cache_generic
            && (is_inherent || method.in_annotated_impl)
            && method.options.path("batch").is_none())
        .then(|| format_ident!("__{}_site", sig.ident))
    }

    /// A value whose type identifies the method's entries.
    pub fn site(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let Some(name) = self.companion_name() else {
            return quote!(|| ());
        };
        let generics = self.companion_generics();
        let (_, arguments, _) = generics.split_for_impl();
        let (owner, turbofish) =
            (method.has_self_type().then(|| quote!(Self::)), arguments.as_turbofish());
        let mut companion = quote!(#owner #name #turbofish);
        if method.has_handle()
            && method.function.receiver().is_some()
            && method.cache_arguments().is_empty()
        {
            let (key_type, value_type) = (self.passed_key_type(), self.value_type());
            companion = quote!(#rt::returning::<Self, #key_type, #value_type, _>(#companion));
        }
        let mut hasher = DefaultHasher::new();
        let Function { sig, body, .. } = &method.function;
        (sig.to_token_stream().to_string(), body.as_ref().map(|body| body.statements.to_string()))
            .hash(&mut hasher);
        let written = hasher.finish();
        quote!((#rt::Site::<#written>, #companion))
    }

    /// The method's generics, less the incidental ones and every bound that names one.
    pub fn companion_generics(&self) -> Generics {
        let mut generics = self.method.function.sig.generics.clone();
        let (incidental, kept): (Vec<_>, Vec<_>) =
            generics.params.into_iter().partition(|parameter| self.method.is_incidental(parameter));
        let is_free = |tokens: &dyn ToTokens| {
            incidental.iter().all(|parameter| {
                let name = match parameter {
                    GenericParam::Lifetime(parameter) => &parameter.lifetime.ident,
                    GenericParam::Type(parameter) => &parameter.ident,
                    GenericParam::Const(parameter) => &parameter.ident,
                };
                tokens::find_word(tokens, name).is_none()
            })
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
