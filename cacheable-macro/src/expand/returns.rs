//! A method's return type: which part of it is cached, and what stands for "no such row".
//!
//! Only the compiler can see through aliases, so these are questions for it. The handle's signature
//! asks whether the type is a `Result`, and expressions ask the rest.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Ident, PathArguments, Type};

use super::Emitter;
use crate::parse::{Flavor, NotFound, ungroup};
use crate::tokens::{self, private};

/// How a signature finds out whether the return type is a `Result`.
pub enum Question {
    /// It is known to be none.
    Settled,
    /// A constant can tell for any type, but may not use a generic parameter.
    Constant,
    /// A trait can tell for generic types too, but only for those of `std`.
    Trait,
}

impl Emitter<'_> {
    fn question(&self) -> Question {
        let method = self.method;
        let ty = match ungroup(&method.returns) {
            _ if method.options.flag("plain") == Some(true) => return Question::Settled,
            Type::Path(ty) if ty.path.is_ident("Self") => return Question::Settled,
            Type::Path(ty) if ty.qself.is_none() => ty,
            Type::Path(_) | Type::Macro(_) => return Question::Trait,
            _ => return Question::Settled,
        };
        let mut segments = ty.path.segments.iter();
        let has_arguments = segments.clone().any(|it| !matches!(it.arguments, PathArguments::None));
        let is_usual = segments
            .next_back()
            .is_some_and(|last| ["Result", "Option", "Vec"].iter().any(|name| last.ident == name));
        let is_associated = segments.any(|it| it.ident.to_string().starts_with(char::is_uppercase));
        let may_be_generic = method.names_parameter(ty)
            || tokens::find_borrow(ty).is_some()
            || !method.knows_all_parameters() && (has_arguments || is_associated);
        if may_be_generic || is_usual && has_arguments {
            Question::Trait
        } else {
            Question::Constant
        }
    }

    /// The return type as the handle's function can name it, and what to ask about it.
    /// `lifetime` stands for the method's own.
    pub fn returns_for_handle(&self, lifetime: &TokenStream) -> (TokenStream, Question) {
        let (method, rt) = (self.method, &self.rt);
        let (generics, kept) = (&method.function.sig.generics, self.handle_generics());
        // That function lacks some parameters, which the error may name.
        let names_dropped_type = generics.type_params().any(|ty| {
            kept.type_params().all(|kept| kept.ident != ty.ident)
                && tokens::find_word(&method.returns, &ty.ident).is_some()
        });
        let (returns, question) = match names_dropped_type {
            true => (method.success_type(), Question::Settled),
            false => (&method.returns, self.question()),
        };
        let is_own = |name: &Ident| generics.lifetimes().any(|own| own.lifetime.ident == *name);
        let returns = tokens::replace_lifetimes(returns, is_own, lifetime);
        (self.at_return_type(quote!(#rt::Same<#returns>)), question)
    }

    /// The `T` of a `Result<T, E>`, or else the whole return type.
    pub fn value_type(&self) -> TokenStream {
        let (function, rt) = (&self.method.function, &self.rt);
        let (returns, question) = self.returns_for_handle(&quote!('static));
        // A lifetime that is elided from the return type needs a reference to take it from.
        let may_elide = function.borrows_receiver().is_none()
            && tokens::find_borrow(&function.sig.inputs).is_some();
        let signature = || self.at_return_type(quote!(fn(&()) -> #returns));
        self.at_return_type(match question {
            Question::Settled => return returns,
            Question::Constant => {
                let is_result = quote!({ use #rt::traits::*; #rt::Probe::<#returns>::IS_RESULT });
                let signature = signature();
                quote!(#rt::ValueIf<#signature, #is_result>)
            }
            Question::Trait if may_elide => {
                let signature = signature();
                quote!(#rt::ValueIn<#signature>)
            }
            Question::Trait => quote!(#rt::ValueOf<#returns>),
        })
    }

    /// A probe of that type. It starts from the return type, which is known even if that one is not.
    fn value_probe(&self) -> TokenStream {
        let rt = &self.rt;
        match self.returns_for_handle(&quote!('static)) {
            (returns, Question::Settled) => quote!(#rt::Probe::<#returns>::NEW),
            (returns, _) => quote!(#rt::Probe::<#returns>::NEW.value()),
        }
    }

    /// An expression whose type says what the value's null is.
    pub fn layout(&self) -> TokenStream {
        let probe = self.value_probe();
        match self.method.options.not_found() {
            Some(_) => quote!(#probe.layout_with_marker()),
            None => quote!(#probe.layout()),
        }
    }

    /// An expression whose type says how the runtime takes the body's result apart.
    pub fn shape(&self) -> TokenStream {
        let (rt, returns, marker) = (&self.rt, &self.method.returns, private("marker"));
        let layout = self.layout();
        match self.method.options.not_found() {
            Some(_) => quote!(#marker.shape()),
            None if self.method.options.flag("plain") == Some(true) => {
                quote!(#rt::Bare::of(#layout))
            }
            None => quote!(#rt::Probe::<#returns>::NEW.shape(#layout)),
        }
    }

    /// Statements that refuse a value which would hold an error, or lacks a null that it needs.
    pub fn require_value(&self) -> TokenStream {
        let (rt, options, probe) = (&self.rt, &self.method.options, self.value_probe());
        let here = self.at_return_type(quote!(#rt::ReturnType));
        let validate = options.name("validate").filter(|_| options.not_found().is_none());
        let null = validate.map(|option| {
            let at_option = tokens::located_at(option, quote!(()));
            quote!(#probe.layout().require_null::<#at_option>();)
        });
        quote!(#probe.refuse_errors::<#here>(); #null)
    }

    /// Statements that define `__marker`. With it, the runtime sees a method that has `not_found`
    /// as one that returns `Result<Option<T>, E>`.
    pub fn declare_marker(&self) -> Option<TokenStream> {
        let (rt, returns, options) = (&self.rt, &self.method.returns, &self.method.options);
        let [marker, is_it, make_it, error] = ["marker", "is_it", "make_it", "error"].map(private);
        let at_option = tokens::located_at(options.name("not_found")?, quote!(()));
        let functions = match options.not_found()? {
            NotFound::Variant(variant) => {
                let inferred = tokens::located_at(variant, quote!(#rt::Same<_>));
                // With braces, a variant that has fields gets only the error of `variant`.
                let matches = quote!(|#error| ::core::matches!(#error, &#variant { .. }));
                quote!(let (#is_it, #make_it) = #marker.variant::<#inferred>(|| #variant, #matches);)
            }
            NotFound::Closures { is_it: test, .. } => quote!(let #is_it = #marker.test(#test);),
        };
        Some(quote! {
            let #marker = #rt::Probe::<#returns>::NEW.marker::<#at_option>();
            #functions
        })
    }

    /// A body that returns `Ok(None)` in place of the error of `not_found`.
    pub fn marking(&self, body: TokenStream) -> TokenStream {
        let [marker, is_it] = ["marker", "is_it"].map(private);
        match (self.method.options.not_found(), self.method.flavor) {
            (None, _) => body,
            (_, Flavor::Sync) => quote!(#marker.mark_sync(#is_it, #body)),
            _ => quote!(#marker.mark_async(#is_it, #body)),
        }
    }

    /// Undoes `marking`, with this method of the marker.
    pub fn unmarking(&self, method: &TokenStream, answer: &Ident) -> TokenStream {
        let marker = private("marker");
        let make_it = match self.method.options.not_found() {
            None => return answer.to_token_stream(),
            Some(NotFound::Variant(_)) => private("make_it").into_token_stream(),
            Some(NotFound::Closures { make_it, .. }) => make_it.to_token_stream(),
        };
        quote!(#marker.#method(#answer, #make_it))
    }
}
