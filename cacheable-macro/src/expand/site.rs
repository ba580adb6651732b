//! The site: a value whose type identifies a method's entries.
//!
//! For a method with a handle it is the handle's function, or one like it. That type is unique to
//! the method and to each instantiation, it knows nothing of skipped arguments, and both functions
//! can name it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, PoisonError};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericParam, Ident, Visibility};

use super::Emitter;
use crate::method::{Place, handle_name};
use crate::parse::{Argument, Function};
use crate::tokens::{self, private};

/// A number of its own for each expansion, even of the same tokens, that other edits leave alone.
pub fn number(function: &Function) -> u64 {
    static SEEN: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let file = proc_macro::Span::call_site().file();
    let written = hasher.hash_one((file, function.to_token_stream().to_string()));
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let times = seen.entry(written).or_default();
    *times += 1;
    hasher.hash_one((written, *times))
}

impl Emitter<'_> {
    pub fn site(&self) -> TokenStream {
        let (method, rt, number) = (self.method, &self.rt, self.number);
        if !method.has_handle() {
            return self.site_without_handle();
        }
        let function = self.site_function();
        match method.options.path("handle").is_some() || self.may_be_in_trait_impl() {
            true => quote!((#rt::Expansion::<#number>, #function)),
            false => function,
        }
    }

    fn site_function(&self) -> TokenStream {
        let (method, rt, generics) = (self.method, &self.rt, self.handle_generics());
        let (_, arguments, _) = generics.split_for_impl();
        let turbofish = arguments.as_turbofish();
        if let Some((_, site)) = self.names_beside_free_function() {
            return quote!(#site #turbofish);
        }
        let mut name = handle_name(&method.function.sig.ident);
        name.set_span(name.span().resolved_at(Span::call_site()));
        if let Some(declarer) = method.options.path("handle") {
            return self.at_return_type(quote!(<Self as #declarer>::#name #turbofish));
        }
        let function = self.at_return_type(quote!(Self::#name #turbofish));
        if !self.may_be_in_trait_impl() || !method.cache_arguments().is_empty() {
            return function;
        }
        let (key, value) = (self.passed_key_type(), self.value_type());
        let inferred = self.at_return_type(quote!(#rt::Same<_>));
        let returning =
            self.at_return_type(quote!(#rt::returning::<Self, #key, #value, #inferred>));
        self.at_return_type(quote!(#returning(#function)))
    }

    /// A statement that refuses a site which does not tell a trait's instantiations apart.
    pub fn check_site(&self) -> Option<TokenStream> {
        let (method, rt, here) = (self.method, &self.rt, private("Here"));
        let is_named = method.options.path("handle").is_some();
        (method.has_handle() && !is_named && self.may_be_in_trait_impl()).then(|| {
            let function = self.site_function();
            let inferred = self.at_return_type(quote!(#rt::Same<_>));
            let refuse = self.at_return_type(quote!(#rt::refuse_shadowed::<#here, #inferred>));
            let refuse = self.at_return_type(quote!(#refuse(#function)));
            quote!(struct #here; #refuse;)
        })
    }

    /// Then the trait may be generic, and the handle's name may even lead to an inherent method.
    fn may_be_in_trait_impl(&self) -> bool {
        self.method.has_self_type() && !self.is_known_by_self()
    }

    /// Whether `Self` is certain to hold all the parameters of the impl.
    fn is_known_by_self(&self) -> bool {
        let method = self.method;
        match method.place {
            Place::Unknown => {
                method.has_self_type() && !matches!(method.function.vis, Visibility::Inherited)
            }
            place => place == Place::Impl,
        }
    }

    /// A closure's type is always safe, but it differs with the types of skipped arguments too.
    fn site_without_handle(&self) -> TokenStream {
        let (rt, generics) = (&self.rt, self.handle_generics());
        let is_cache_generic =
            |argument: &&Argument| tokens::find_impl_trait(&argument.ty).is_some();
        if !self.is_known_by_self()
            || generics.params.iter().any(|parameter| matches!(parameter, GenericParam::Const(_)))
            || self.method.cache_arguments().iter().any(is_cache_generic)
        {
            return quote!(|| ());
        }
        let (here, types) = (private("Here"), generics.type_params().map(|ty| &ty.ident));
        quote!({ struct #here; #rt::instantiation::<(#here, *const Self, #(*const #types),*)>() })
    }

    /// A constant and a site for a function without `self`. It sees them only outside an impl.
    fn names_beside_free_function(&self) -> Option<(Ident, Ident)> {
        let (method, name) = (self.method, &self.method.function.sig.ident);
        let site = format_ident!("__{}_site", name, span = Span::call_site());
        (!method.has_self_type() && method.function.body.is_some())
            .then(|| (format_ident!("__FREE_{:X}", self.number), site))
    }

    pub fn items_beside_free_function(&self) -> Vec<TokenStream> {
        let Some((marker, site)) = self.names_beside_free_function() else { return Vec::new() };
        let (rt, generics) = (&self.rt, self.handle_generics());
        let where_clause = &generics.where_clause;
        vec![
            quote!(const #marker: #rt::Search<#rt::Found> = #rt::Search::NEW;),
            quote!(fn #site #generics() #where_clause {}),
        ]
    }

    /// Statements that explain what to do if the site cannot be named from here.
    pub fn require_site(&self) -> Option<TokenStream> {
        let (method, rt, search) = (self.method, &self.rt, private("search"));
        let at_name = tokens::located_at(&method.function.sig.ident, quote!(()));
        let (find, require) = match self.names_beside_free_function() {
            _ if !method.has_handle() || method.options.path("handle").is_some() => return None,
            // In an impl the site's name could lead to some free function's, whatever `Self` is.
            // As a pattern, the marker is the constant if that is in scope, and else a variable.
            Some((marker, _)) => (quote!(let #marker = #search;), quote!(require_no_impl)),
            None if self.may_be_in_trait_impl() => {
                let function = self.site_function();
                (quote!(#function.__is_found(&#search);), quote!(require_declaration))
            }
            None => return None,
        };
        Some(quote!(let #search = #rt::Search::NEW; #find #search.#require::<#at_name>();))
    }
}
