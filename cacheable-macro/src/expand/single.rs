//! A method of one key. In outline, `fn by_id(&self, id: u64) -> R { body }` becomes:
//!
//! ```text
//! let method = types.method(&self.cache, site, || setup);
//! let load = match method.lookup(&id) {
//!     Answered(answer) => return answer,
//!     Missed { hash } => method.miss(hash, &id, options),
//! };
//! load.run_sync(move || body)
//! ```

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::body::{Captures, Wrapper};
use super::{Emitter, tuple};
use crate::parse::{Argument, Flavor, Passing};
use crate::tokens::private;

impl Emitter<'_> {
    pub fn wrapper(&self) -> Wrapper<'_> {
        Wrapper { function: &self.method.function, rt: &self.rt }
    }

    pub fn single(&self) -> TokenStream {
        let (method, wrapper) = (self.method, self.wrapper());
        let (run, body) = match method.background_option() {
            Some(_) => ("run_or_queue", self.detached_body()),
            None => (
                "run",
                wrapper.runnable(&self.bind_patterns(), wrapper.statements(), Captures::Move),
            ),
        };
        let (run, wait) = match method.flavor {
            Flavor::Sync => (format_ident!("{run}_sync"), None),
            _ => (format_ident!("{run}_async"), Some(quote!(.await))),
        };
        let ([load, loaded], errors) = (["load", "loaded"].map(private), self.error_sharing());
        let ((copy, restore), body) = (self.copy_for_answers(), self.marking(body));
        let answer = self.or_fallback(&self.unmarking(&quote!(unmark_loaded), &loaded));
        let (patterns, look_up) = (self.bind_patterns_for_options(), self.look_up());
        let (marker, lints) = (self.declare_marker(), self.allow_underscores());
        wrapper.function_with(&quote! {
            #patterns
            #marker
            #lints
            let #load = #look_up;
            #copy
            let #loaded = #load.#run(#errors, #body) #wait;
            #restore
            #answer
        })
    }

    /// A block that returns from the function on a hit, and otherwise yields the load.
    fn look_up(&self) -> TokenStream {
        let (rt, options) = (&self.rt, &self.method.options);
        let [types, method, key, hash, value] =
            ["types", "method", "key", "hash", "value"].map(private);
        let (find_method, (bind_parts, bound)) = (self.find_method(), self.bind_parts());
        let (parts, part_views) = self.evaluate(&self.method.key_parts().1, "part");
        let view = |Argument { name, ty, .. }: &Argument| match Passing::of(ty) {
            Passing::Owned(_) => self.view_of_owned(ty, quote!(&#name)),
            _ => quote!(#name),
        };
        let passed = tuple(self.method.key_arguments().map(view).chain(part_views));
        let (load_options, caller) = (self.options(true), self.caller());
        let answer = self.unmarking(&quote!(unmark), &value);
        let validate = options.expr("validate").map(|valid| {
            quote!(if let #rt::Some(#value) = #method.validate(#valid, #caller) { return #answer; })
        });
        let detach = (!self.cache_outlasts_body()).then(|| quote!(.detach()));
        let look_up = quote! {
            #bind_parts
            #validate
            #parts
            let #key = (#bound, #passed);
            match #method.lookup(#key, #caller) {
                #rt::Lookup::Answered(#value) => return #answer,
                #rt::Lookup::Missed { hash: #hash } => {
                    #method.miss(#hash, #key, #method.options() #load_options, #caller) #detach
                }
            }
        };
        let bypasses = private("bypasses");
        let look_up = match options.expr("bypass") {
            None => quote!(#find_method #look_up),
            Some(bypass) if self.cache_is_always_there() => quote! {
                let #bypasses: bool = #bypass;
                #find_method
                if #bypasses { #method.bypass() } else { #look_up }
            },
            Some(bypass) => quote!(if (#bypass) { #types.bypass() } else { #find_method #look_up }),
        };
        let requirements: TokenStream =
            [self.require_cache_field(), self.require_free()].into_iter().flatten().collect();
        let explain = (!requirements.is_empty())
            .then(|| quote!(if false { use #rt::traits::*; #requirements }));
        let declare_types = self.declare_types(&self.require_value(), &self.shape());
        quote!({ #explain #declare_types #look_up })
    }

    /// An argument that the body ignores is still read, as part of the key.
    fn allow_underscores(&self) -> Option<TokenStream> {
        let is_ignored = |argument: &Argument| {
            argument.pattern.is_none() && argument.name.to_string().starts_with('_')
        };
        self.method
            .key_arguments()
            .any(is_ignored)
            .then(|| quote!(#[allow(clippy::used_underscore_binding)]))
    }

    /// Statements that copy the arguments which are needed after the body too, and rebind them.
    fn copy_for_answers(&self) -> (TokenStream, TokenStream) {
        let (method, rt) = (self.method, &self.rt);
        let is_needed = |argument: &&Argument| {
            argument.pattern.is_none()
                && matches!(Passing::of(&argument.ty), Passing::Owned(_))
                && method.options_use(&["fallback", "not_found"], argument)
        };
        let copy = |(position, Argument { name, .. }): (usize, &Argument)| {
            let copy = private(&format!("copy{position}"));
            (quote!(let #copy = #rt::Clone::clone(&#name);), quote!(let #name = #copy;))
        };
        method.key_arguments().filter(is_needed).enumerate().map(copy).unzip()
    }

    pub fn bind_patterns(&self) -> TokenStream {
        let bind = |Argument { name, pattern, .. }: &Argument| {
            pattern.as_ref().map(|pattern| quote!(let #pattern = #name;))
        };
        self.method.arguments.iter().filter_map(bind).collect()
    }

    /// Options see a pattern's variables through a copy, as the argument itself goes to the body.
    pub fn bind_patterns_for_options(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let per_call = [
            "bypass",
            "validate",
            "caller",
            "fallback",
            "not_found",
            "limits",
            "cache",
            "key",
            "tenant",
        ];
        let bind = |argument: &Argument| {
            let pattern =
                argument.pattern.as_ref().filter(|_| method.options_use(&per_call, argument))?;
            let name = &argument.name;
            Some(
                quote!(#[allow(unused_variables, unused_mut)] let #pattern = #rt::Clone::clone(&#name);),
            )
        };
        method.arguments.iter().filter_map(bind).collect()
    }
}
