//! A method of one key. In outline, `fn by_id(&self, id: u64) -> R { body }` becomes:
//!
//! ```text
//! let method = method(&self.cache, site, || setup);
//! let miss = match method.lookup(&id) {
//!     Answered(value) => return answer(value),
//!     Missed { hash } => method.miss(hash, &id, options),
//! };
//! load_sync(miss, move || body)
//! ```

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{ReceiverKind, Type};

use super::body::{Captures, Wrapper};
use super::{Emitter, tuple};
use crate::parse::{Argument, Flavor, Passing, ungroup};
use crate::tokens::{self, private};

impl Emitter<'_> {
    pub fn wrapper(&self) -> Wrapper<'_> {
        Wrapper { function: &self.method.function, rt: &self.rt }
    }

    pub fn single(&self) -> TokenStream {
        let (rt, options, returns) = (&self.rt, &self.method.options, &self.method.returns);
        let [method, key, hash, value, miss] =
            ["method", "key", "hash", "value", "miss"].map(private);
        let (find_method, bound) = self.find_method(true);
        let (parts, part_views) = Self::evaluate(&self.method.key_parts().1, "part");
        let passed = tuple(self.method.key_arguments().map(view).chain(part_views));
        let (load_options, caller) = (self.options(true), self.caller());

        let validate = options.expr("validate").map(|valid| {
            quote! {
                if let #rt::Some(#value) = #method.validate(#valid, #caller) {
                    return #rt::answer::<#returns>(#value);
                }
            }
        });
        let mut look_up = quote! {{
            #find_method
            #validate
            #parts
            let #key = (#bound, #passed);
            match #method.lookup(#key, #caller) {
                #rt::Lookup::Answered(#value) => return #rt::answer::<#returns>(#value),
                #rt::Lookup::Missed { hash: #hash } => #method.miss(#hash, #key, #load_options, #caller),
            }
        }};
        if let Some(bypass) = options.expr("bypass") {
            look_up = quote!(if (#bypass) { #rt::None } else #look_up);
        }

        let (load, body) = match self.method.background_option() {
            Some(_) => ("load_or_queue", self.detached_body()),
            None => (
                "load",
                self.wrapper().runnable(
                    &self.bind_patterns(),
                    self.wrapper().statements(),
                    Captures::Move,
                ),
            ),
        };
        let (load, wait) = match self.method.flavor {
            Flavor::Sync => (format_ident!("{load}_sync"), None),
            _ => (format_ident!("{load}_async"), Some(quote!(.await))),
        };
        let (errors, patterns) = (self.error_sharing(), self.bind_patterns_for_options());
        let answer =
            self.or_fallback(&quote!(#rt::#load::<_, _, #returns>(#miss, #errors, #body) #wait));
        self.wrapper().function_with(&quote! {
            #patterns
            let #miss = #look_up;
            #answer
        })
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
        let per_call = ["bypass", "validate", "caller", "fallback", "limits", "cache"];
        let exprs = per_call.into_iter().filter_map(|option| method.options.expr(option));
        let exprs: Vec<_> =
            exprs.chain(method.options.key.iter().map(|part| &part.value)).collect();
        let bind = |Argument { name, pattern, .. }: &Argument| {
            let is_used = exprs
                .iter()
                .flat_map(|expr| method.arguments_in(expr))
                .any(|(used, _)| used.name == *name);
            let pattern = pattern.as_ref().filter(|_| is_used)?;
            Some(
                quote!(#[allow(unused_variables, unused_mut)] let #pattern = #rt::Clone::clone(&#name);),
            )
        };
        method.arguments.iter().filter_map(bind).collect()
    }

    /// The body with its own copies of `self` and of borrowed arguments, so that it can outlive the call.
    fn detached_body(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let (mut keep, mut restore) = (TokenStream::new(), TokenStream::new());
        let mut statements = self.wrapper().statements();
        if let Some((receiver, written)) =
            method.function.receiver().zip(method.function.sig.receiver())
        {
            let this = private("this");
            let is_borrowed = match &written.kind {
                ReceiverKind::Typed(_, ty) => matches!(ungroup(ty), Type::Reference(_)),
                kind => matches!(kind, ReceiverKind::Reference(..)),
            };
            if is_borrowed {
                keep.extend(quote!(let #this = #rt::keep_receiver(#receiver);));
                restore.extend(quote!(let #this = &#this;));
            } else {
                let mutability = written.mutability;
                keep.extend(quote!(let #mutability #this = #rt::keep_receiver(&#receiver);));
            }
            statements = tokens::rename_self(&statements, &this);
        }
        for (position, argument) in
            method.key_arguments().enumerate().filter(|(_, argument)| method.body_uses(argument))
        {
            let (name, kept) = (&argument.name, private(&format!("kept{position}")));
            let (owned, borrowed) = match Passing::of(&argument.ty) {
                Passing::Owned(_) => continue,
                Passing::Borrowed(_) => (quote!(#rt::Kept::new(#name)), quote!(#kept.get())),
                Passing::OptionBorrowed(_) => {
                    (quote!(#name.map(#rt::Kept::new)), quote!(#kept.as_ref().map(#rt::Kept::get)))
                }
            };
            keep.extend(quote!(let #kept = #owned;));
            restore
                .extend(quote!(#[allow(unused_variables, unused_mut)] let mut #name = #borrowed;));
        }
        restore.extend(self.bind_patterns());
        let body = self.wrapper().runnable(&restore, statements, Captures::Detach);
        quote!({ #keep #body })
    }
}

/// An argument as the runtime looks it up.
fn view(Argument { name, ty, .. }: &Argument) -> TokenStream {
    match Passing::of(ty) {
        Passing::Owned(_) => quote!(&#name),
        _ => quote!(#name),
    }
}
