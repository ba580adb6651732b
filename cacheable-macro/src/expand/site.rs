//! The site: a value whose type identifies a method's entries.
//!
//! For a method with a handle it is the handle's function, or one like it. That type is unique to
//! the method and to each instantiation, it knows nothing of skipped arguments, and both functions
//! can name it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericParam, Ident, Visibility};

use super::Emitter;
use crate::method::{Place, handle_name};
use crate::parse::{Argument, Function, types_and_constants};
use crate::tokens::{self, private};

/// A hash of a function and of where its attribute is written.
pub fn fingerprint(function: &Function) -> u64 {
    let attribute = proc_macro::Span::call_site();
    let written = (attribute.line(), attribute.column(), function.to_token_stream().to_string());
    BuildHasherDefault::<DefaultHasher>::default().hash_one(written)
}

pub fn origin_name(method: &Ident) -> Ident {
    format_ident!("__{}_origin", method, span = Span::call_site())
}

impl Emitter<'_> {
    pub fn site(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        if !method.has_handle() {
            return self.site_without_handle();
        }
        if !method.has_self_type() {
            let (location, turbofish) = (self.location(), self.turbofish());
            return quote!(#rt::declared_at::<#location, _>().site #turbofish());
        }
        let function = self.handle_function();
        match method.options.path("handle") {
            // Naming the wrong trait must not share the entries of that trait's method.
            Some(_) => {
                let location = self.location();
                quote!((#rt::Location::<#location>, #function))
            }
            None => function,
        }
    }

    /// A constant that stands for this expansion. In a macro, the position is that of its call.
    fn location(&self) -> TokenStream {
        let (rt, fingerprint) = (&self.rt, self.fingerprint);
        let position = quote!(::core::module_path!(), ::core::line!(), ::core::column!());
        quote!({ #rt::location(#position, #fingerprint) })
    }

    fn turbofish(&self) -> TokenStream {
        self.handle_generics().split_for_impl().1.as_turbofish().into_token_stream()
    }

    fn handle_function(&self) -> TokenStream {
        let (method, rt, turbofish) = (self.method, &self.rt, self.turbofish());
        let mut name = handle_name(&method.function.sig.ident);
        name.set_span(name.span().resolved_at(Span::call_site()));
        if let Some(declarer) = method.options.path("handle") {
            return self.at_return_type(quote!(<Self as #declarer>::#name #turbofish));
        }
        let function = self.at_return_type(quote!(Self::#name #turbofish));
        if self.is_known_by_self() || !method.handle_arguments().is_empty() {
            return function;
        }
        let (key, value) = (self.passed_key_type(), self.value_type());
        let inferred = self.at_return_type(quote!(#rt::Same<_>));
        let returning =
            self.at_return_type(quote!(#rt::returning::<Self, #key, #value, #inferred>));
        self.at_return_type(quote!(#returning(#function)))
    }

    /// Whether `Self` is certain to hold all the parameters of the impl, and the handle to be an
    /// inherent method. Otherwise this may be a trait impl.
    fn is_known_by_self(&self) -> bool {
        let method = self.method;
        match method.place {
            Place::Unknown => {
                method.has_self_type() && !matches!(method.function.vis, Visibility::Inherited)
            }
            Place::Impl { are_all_in_self, .. } => are_all_in_self,
        }
    }

    /// A closure's type is always safe, but it differs with the types of skipped arguments too.
    fn site_without_handle(&self) -> TokenStream {
        let (rt, generics) = (&self.rt, self.handle_generics());
        let is_cache_generic =
            |argument: &&Argument| tokens::find_impl_trait(&argument.ty).is_some();
        if !self.is_known_by_self()
            || generics.params.iter().any(|parameter| matches!(parameter, GenericParam::Const(_)))
            || self.method.handle_arguments().iter().any(is_cache_generic)
        {
            return quote!(|| ());
        }
        let (here, types) = (private("Here"), generics.type_params().map(|ty| &ty.ident));
        quote!({ struct #here; #rt::instantiation::<(#here, *const Self, #(*const #types),*)>() })
    }

    /// The hidden item that goes wherever the handle's function does.
    pub fn beside_handle(&self) -> Option<TokenStream> {
        match self.method.has_self_type() || self.method.function.body.is_none() {
            true => self.method.options.path("handle").is_none().then(|| self.origin()),
            false => Some(self.free_site()),
        }
    }

    /// A method whose return type says which expansion made the handle beside it.
    ///
    /// In a trait impl, `Self::by_id_cache` leads to an inherent method if there is one, and the two
    /// methods would share their entries. `Self::__by_id_origin` then leads to that expansion too.
    fn origin(&self) -> TokenStream {
        let (method, rt, vis) = (self.method, &self.rt, self.handle_visibility());
        let name = origin_name(&method.function.sig.ident);
        let [types, search, own] = ["types", "search", "own"].map(private);
        let receiver = method.function.receiver().unwrap_or(Ident::new("self", Span::call_site()));
        let mut generics = self.handle_generics();
        // This keeps a trait usable through `dyn`. With `for`, an impl for `str` may say it too.
        generics
            .make_where_clause()
            .predicates
            .push(syn::parse_quote!(for<'__any> Self: #rt::Sized));
        let (location, check) = match method.function.body.is_none() || self.is_known_by_self() {
            true => (quote!(0), None),
            false => {
                let (location, function) = (self.location(), self.handle_function());
                let (at_name, turbofish) = (self.at_name(), self.turbofish());
                let check = quote!(if false {
                    use #rt::traits::*;
                    let #search = #rt::Search::NEW;
                    let #own = #function.__is_found(&#search).then(#receiver);
                    #search.require_declaration::<#at_name>();
                    #rt::compare_origin::<#location, _>(#own.#name #turbofish(#types))
                        .require_own::<#at_name>();
                });
                (location, Some(check))
            }
        };
        let (key, returns) = (self.passed_key_type(), self.returns_for_handle(&quote!('_)).0);
        let where_clause = &generics.where_clause;
        // A generic trait's parameters are inferred from the argument.
        quote! {
            #[doc(hidden)]
            #[allow(refining_impl_trait)]
            #vis fn #name #generics(&#receiver, #types: #rt::Types<(#key, #returns)>)
                -> impl #rt::Origin<#location> #where_clause { #check }
        }
    }

    /// A constant that declares the site of a function without `self`. No other item is allowed
    /// in an impl as well, where a misplaced attribute is to get one error.
    fn free_site(&self) -> TokenStream {
        let (rt, marker, location) = (&self.rt, self.free_marker(), self.location());
        let (here, generics) = (private("Here"), self.handle_generics());
        let parameters = types_and_constants(&generics).map(|name| {
            match generics.const_params().find(|constant| constant.ident == *name) {
                Some(syn::ConstParam { ty, .. }) => quote!(const #name: #ty),
                None => quote!(#name: ?#rt::Sized),
            }
        });
        quote! {
            const #marker: #rt::Search<#rt::Found> = {
                struct #here;
                impl #rt::Declares<#here> for #rt::Location<#location> {
                    const DECLARED: #here = #here;
                }
                impl #here {
                    fn site<#(#parameters),*>(self) -> impl #rt::Sized { || () }
                }
                #rt::Search::NEW
            };
        }
    }

    fn free_marker(&self) -> Ident {
        format_ident!("__FREE_{:X}", self.fingerprint)
    }

    /// Statements that explain what to do if a function without `self` is in an impl, where its
    /// site would be the same whatever `Self` is.
    pub fn require_free(&self) -> Option<TokenStream> {
        let (rt, search, marker) = (&self.rt, private("search"), self.free_marker());
        let at_name = self.at_name();
        // As a pattern, the marker is the constant if that is in scope, and else a variable.
        (self.method.has_handle() && !self.method.has_self_type()).then(|| {
            quote! {
                let #search = #rt::Search::NEW;
                let #marker = #search;
                #search.require_no_impl::<#at_name>();
            }
        })
    }

    /// A type that makes an error about it point at the function's name.
    fn at_name(&self) -> TokenStream {
        tokens::located_at(&self.method.function.sig.ident, quote!(()))
    }
}
