//! The types and options that a method and its handle both give to the runtime.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, GenericParam, Ident, Type};

use super::{Emitter, tuple};
use crate::parse::{KeyPart, Passing, Time};
use crate::tokens::{self, private};

/// The options that only a load reads. A handle leaves them out.
const FOR_LOADS: [&str; 3] = ["timeout", "limits", "defer"];

impl Emitter<'_> {
    fn key_type(&self, ty: &Type) -> TokenStream {
        let krate = &self.krate;
        match Passing::of(ty) {
            Passing::Owned(inner) => quote!(#krate::key::Owned<#inner>),
            Passing::Borrowed(inner) => quote!(#krate::key::Borrowed<#inner>),
            Passing::OptionBorrowed(inner) => quote!(#krate::key::OptionBorrowed<#inner>),
        }
    }

    /// The type of the key parts that a handle's callers pass.
    pub fn passed_key_type(&self) -> TokenStream {
        let arguments = self.method.key_arguments().map(|argument| &argument.ty);
        let parts = self.method.key_parts().1.into_iter().map(|part| &part.ty);
        tuple(arguments.chain(parts).map(|ty| self.key_type(ty)))
    }

    /// The `Option` or `Vec` in the return type, named without the function's own parameters.
    pub fn value_type(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let generics = &method.function.sig.generics;
        let names_incidental_type = generics.params.iter().any(|parameter| match parameter {
            GenericParam::Type(ty) => {
                method.is_incidental(parameter)
                    && tokens::find_word(&method.returns, &ty.ident).is_some()
            }
            _ => false,
        });
        let returns = if names_incidental_type { method.success_type() } else { &method.returns };
        let returns = tokens::rewrite(returns, &|rest| {
            let is_own = |own: &syn::LifetimeParam| {
                tokens::is_word(rest.get(1), &own.lifetime.ident.to_string())
            };
            (tokens::is_punct(rest.first(), '\'') && generics.lifetimes().any(is_own))
                .then(|| (2, quote!('static)))
        });
        quote!(<fn(&()) -> #returns as #rt::Signature>::Value)
    }

    /// Evaluates `key(..)` parts, and returns those statements with the borrowed view of each part.
    pub fn evaluate(parts: &[&KeyPart], prefix: &str) -> (TokenStream, Vec<TokenStream>) {
        let evaluate = |(position, KeyPart { ty, value, .. }): (usize, &&KeyPart)| {
            let name = private(&format!("{prefix}{position}"));
            let statement = match Passing::of(ty) {
                Passing::Owned(_) => quote!(let #name: &#ty = &(#value);),
                _ => quote!(let #name: #ty = #value;),
            };
            (statement, name.into_token_stream())
        };
        parts.iter().enumerate().map(evaluate).unzip()
    }

    /// Statements that find the method in its cache, as `__method`, and the view of its bound parts.
    pub fn find_method(&self, explain_missing_field: bool) -> (TokenStream, TokenStream) {
        let (rt, options) = (&self.rt, &self.method.options);
        let (cache, method) = (private("cache"), private("method"));
        let bound = self.method.key_parts().0;
        let bound_type = tuple(bound.iter().map(|part| self.key_type(&part.ty)));
        let (key_type, value_type) = (self.passed_key_type(), self.value_type());
        let (parts, views) = Self::evaluate(&bound, "bound");
        let (site, setup) = (self.site(), self.setup());

        let find_cache = match (options.expr("cache"), self.method.function.receiver()) {
            (Some(expr), _) => quote!(let #cache = &(#expr);),
            (None, Some(receiver)) => {
                let field = Ident::new("cache", receiver.span());
                let field = quote_spanned!(receiver.span()=> #receiver.#field);
                let (probe, require) = (private("field"), Ident::new("require", receiver.span()));
                let explain = quote! {{
                    use #rt::cache_field::*;
                    let #probe = #rt::CacheField::new();
                    #field.__is_the_field(&#probe);
                    #probe.#require::<Self>();
                }};
                let explain = explain_missing_field.then_some(explain);
                quote!(#explain let #cache = &#field;)
            }
            (None, None) => {
                let krate = &self.krate;
                quote!(let #cache = #krate::Cache::global();)
            }
        };
        let statements = quote! {
            #find_cache
            let #method = #rt::method::<#bound_type, #key_type, #value_type, _>(#cache, #site, || #setup);
            #parts
        };
        (statements, tuple(views))
    }

    fn setup(&self) -> TokenStream {
        let (rt, options) = (&self.rt, &self.method.options);
        let own_name = self.method.function.sig.ident.unraw().to_string();
        let name = match options.expr("name") {
            Some(name) => quote!(&#name),
            None if self.method.has_self_type() => quote!(&#rt::name_in::<Self>(#own_name)),
            None => quote!(#own_name),
        };
        let sizes = ["capacity", "null_capacity"].into_iter().filter_map(|option| {
            let (option, size) = (options.name(option)?, size(options.expr(option)?));
            Some(quote!(.#option(#size)))
        });
        let remote = options.name("remote").zip(options.expr("remote")).map(|(option, name)| {
            let version = options.expr("version").map_or_else(|| quote!(0), Expr::to_token_stream);
            let owner = match self.method.has_self_type() {
                true => quote!(#rt::type_name::<Self>()),
                false => quote!(""),
            };
            let generics = self.companion_generics();
            let types = generics.type_params().map(|parameter| &parameter.ident);
            let constants = generics.const_params().map(|parameter| &parameter.ident);
            quote!(.#option(&#name, &#version, #owner, &[#(&#rt::type_name::<#types>(),)* #(&#constants,)*]))
        });
        let key_type = self.passed_key_type();
        let describe = quote!({ use #rt::key_text::*; (&#rt::probe::<#key_type>()).describer() });
        quote!(#rt::Setup::new(#name) #(#sizes)* #remote .describe_keys(#describe))
    }

    /// The options that are read on a miss, or for a handle.
    pub fn options(&self, for_load: bool) -> TokenStream {
        let (rt, options, value) = (&self.rt, &self.method.options, private("value"));
        let wanted = options
            .names()
            .filter(|name| for_load || !FOR_LOADS.iter().any(|option| name == option));
        let calls = wanted.filter_map(|name| {
            let option = &*name.to_string();
            let argument = match (option, options.time(option), options.expr(option)) {
                ("ttl", _, Some(closure @ Expr::Closure(_))) => {
                    let name = format_ident!("ttl_of", span = name.span());
                    return Some(quote!(.#name(#closure)));
                }
                (_, Some(Time::Never), _) => quote!(#rt::Duration::MAX),
                (_, Some(Time::Expr(expr)), _) => quote!(#expr),
                (_, Some(Time::Literal(duration)), _) => {
                    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
                    quote!(#rt::Duration::new(#seconds, #nanos))
                }
                ("weigh", _, Some(weigh)) => {
                    quote!(|#value| #rt::size("weigh", #rt::apply(#value, #weigh)))
                }
                ("limits", _, Some(limits)) => quote!(&(#limits)),
                ("lock" | "defer", ..) => options.flag(option)?.into_token_stream(),
                _ => return None,
            };
            Some(quote!(.#name(#argument)))
        });
        let start = match options.path("batch") {
            Some(_) => quote!(#rt::Options::DEFAULT),
            None => {
                let value_type = self.value_type();
                quote!(#rt::Options::<#value_type>::DEFAULT)
            }
        };
        quote!(#start #(#calls)*)
    }

    /// A closure that says who is asking.
    pub fn caller(&self) -> TokenStream {
        let rt = &self.rt;
        match self.method.options.expr("caller") {
            Some(caller) => quote!(|| #rt::caller(&(#caller))),
            None => quote!(#rt::no_caller),
        }
    }

    pub fn error_sharing(&self) -> TokenStream {
        let (rt, returns) = (&self.rt, &self.method.returns);
        // The probe cannot see lifetimes, and an error that borrows cannot be shared.
        if self.method.options.flag("share_errors") == Some(false)
            || tokens::find_borrow(returns).is_some()
        {
            return quote!(#rt::ErrorSharing::OFF);
        }
        quote!({ use #rt::error_sharing::*; (&#rt::probe::<<#returns as #rt::Answer>::Error>()).error_sharing() })
    }

    /// Turns what a load gave into the function's return value.
    pub fn or_fallback(&self, loaded: &TokenStream) -> TokenStream {
        let (rt, returns, options) = (&self.rt, &self.method.returns, &self.method.options);
        let can_refuse = options.name("limits").is_some()
            || options.name("timeout").is_some()
            || options.flag("defer") == Some(true);
        match options.expr("fallback") {
            Some(fallback) => quote!(#rt::or_fallback::<#returns>(#loaded, #fallback)),
            None if can_refuse => {
                quote!(#rt::or_fallback(#loaded, <#returns as #rt::Refusable>::refused))
            }
            None => quote!(#rt::never_refused(#loaded)),
        }
    }
}

/// A bare literal would be an `i32`, too small for a capacity in bytes.
fn size(size: &Expr) -> TokenStream {
    let has_name =
        tokens::find(size, &|_, rest| matches!(rest[0], proc_macro2::TokenTree::Ident(_)))
            .is_some();
    match has_name {
        true => size.to_token_stream(),
        false => quote_spanned!(size.span()=> ::core::convert::identity::<u64>(#size)),
    }
}
