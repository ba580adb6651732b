//! The options that a method and its handle give to the runtime.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Expr;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::Emitter;
use crate::parse::Time;
use crate::tokens::{self, private};

/// The options that only a load reads. A handle leaves them out.
const FOR_LOADS: [&str; 3] = ["timeout", "limits", "defer"];

impl Emitter<'_> {
    /// The options that are read when a method first uses a `Cache`.
    pub fn setup(&self) -> TokenStream {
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
            let generics = self.handle_generics();
            let types = generics.type_params().map(|parameter| &parameter.ident);
            let constants = generics.const_params().map(|parameter| &parameter.ident);
            let (layout, inferred) = (self.layout(), self.at_return_type(quote!(#rt::Same<_>)));
            quote!(.#option::<#inferred>(#layout, &#name, &#version, #owner, &[#(&#rt::type_name::<#types>(),)* #(&#constants,)*]))
        });
        let key_type = self.passed_key_type();
        let describe = quote!(#rt::Probe::<#key_type>::NEW.describer());
        let layout = self.layout();
        let compare = quote!(.compare(#rt::probe_item(#layout).comparer()));
        let weighed = options.name("weigh").map(|_| quote!(.weighed()));
        let (schema, types) = (self.schema(), private("types"));
        let new = if schema.is_empty() { quote!(#rt::Setup::new) } else { quote!(#types.setup) };
        let (key_names, scoping) = (self.key_names(), self.scoping());
        let body = self.method.function.body.iter();
        let called = body.flat_map(|body| tokens::called_names(&body.statements));
        let functions = called.fold(own_name, |names, called| names + " " + &called);
        quote!(#new(#name, #key_names).functions(#functions) #schema #scoping #(#sizes)* #weighed #remote #compare .describe_keys(#describe))
    }

    /// Calls that set the options which are read on a miss, or for a handle.
    pub fn options(&self, for_load: bool) -> TokenStream {
        let (rt, options, value) = (&self.rt, &self.method.options, private("value"));
        let item = || {
            let layout = self.layout();
            quote!(#rt::item_of(#layout, #value))
        };
        let wanted = options
            .names()
            .filter(|name| for_load || !FOR_LOADS.iter().any(|option| name == option));
        let calls = wanted.filter_map(|name| {
            let option = &*name.to_string();
            let argument = match (option, options.time(option), options.expr(option)) {
                ("ttl", _, Some(closure @ Expr::Closure(_))) => {
                    let (name, item) = (format_ident!("ttl_of", span = name.span()), item());
                    return Some(quote!(.#name(|#value| #rt::apply(#item, #closure))));
                }
                (_, Some(Time::Never), _) => quote!(#rt::Duration::MAX),
                (_, Some(Time::Expr(expr)), _) => quote!(#expr),
                (_, Some(Time::Literal(duration)), _) => {
                    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
                    quote!(#rt::Duration::new(#seconds, #nanos))
                }
                ("weigh", _, Some(weigh)) => {
                    let item = item();
                    quote!(|#value| #rt::size("weigh", #rt::apply(#item, #weigh)))
                }
                ("limits", _, Some(limits)) => quote!(&(#limits)),
                ("lock" | "defer", ..) => options.flag(option)?.into_token_stream(),
                _ => return None,
            };
            Some(quote!(.#name(#argument)))
        });
        calls.chain(self.skipped().filter(|_| for_load)).collect()
    }

    /// Tells the runtime of the skipped arguments that the body uses, such as a connection.
    fn skipped(&self) -> Option<TokenStream> {
        let method = self.method;
        let used =
            method.arguments.iter().filter(|it| method.is_skipped(it) && method.body_uses(it));
        let names: Vec<_> = used.map(|argument| &argument.name).collect();
        (!names.is_empty()).then(|| quote!(.skipping(&(#(&#names,)*))))
    }

    /// A closure that says who is asking.
    pub fn caller(&self) -> TokenStream {
        let rt = &self.rt;
        match self.method.options.expr("caller") {
            Some(caller) => quote!(&|| #rt::caller(&(#caller))),
            None => quote!(#rt::NO_CALLER),
        }
    }

    pub fn error_sharing(&self) -> TokenStream {
        let (rt, returns) = (&self.rt, &self.method.returns);
        // The probe cannot see lifetimes, and an error that borrows cannot be shared.
        if self.method.options.flag("share_errors") == Some(false)
            || self.method.options.flag("plain") == Some(true)
            || tokens::find_borrow(returns).is_some()
        {
            return quote!(#rt::ErrorSharing::OFF);
        }
        quote!(#rt::Probe::<#returns>::NEW.error_sharing())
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
                let returns = self.at_return_type(quote!(#rt::Same<#returns>));
                let refused = self.at_return_type(quote!(<#returns as #rt::Refusable>::refused));
                let function = self.at_return_type(quote!(#rt::or_fallback));
                self.at_return_type(quote!(#function(#loaded, #refused)))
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
