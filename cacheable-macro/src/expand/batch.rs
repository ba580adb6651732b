//! A method of many keys. Its body runs in a loop, with the slice narrowed to the keys to load.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Ident, Type};

use super::Emitter;
use super::body::Captures;
use crate::method::handle_path;
use crate::parse::{Argument, Borrow, Flavor, Passing, Single, ungroup};
use crate::tokens::{self, private};

impl Emitter<'_> {
    pub fn batch(&self, single: &Single) -> TokenStream {
        let (method, rt, wrapper) = (self.method, &self.rt, self.wrapper());
        let (options, returns) = (&method.options, &method.returns);
        let [handle, slice, batch, missing, done] =
            ["handle", "slice", "batch", "missing", "done"].map(private);
        let Argument { name: keys, ty, .. } = method.key_arguments().next().expect("checked");

        let (load_options, caller, errors) =
            (self.options(true), self.caller(), self.error_sharing());
        let valid = options.expr("validate").map_or(quote!(true), |valid| quote!(#valid));
        let (bypass, ask_single) = (private("bypass"), self.ask_bypass());
        let own_bypass = options.expr("bypass").into_iter();
        let layout = quote!(#handle.__value().layout());
        let start = quote! {
            if #((#own_bypass) ||)* #bypass {
                #rt::Batch::bypassing(&#handle, #slice)
            } else {
                #rt::Batch::look_up(&#handle, #layout, #slice, #valid, #rt::Options::DEFAULT #load_options, #caller)
            }
        };
        let narrowed = match ungroup(Passing::of(ty).inner()) {
            Type::Slice(_) => quote!(#missing.as_slice()),
            _ => quote!(&#missing),
        };
        let next = wrapper.resolve(&quote!(#batch.next::<#returns>(#errors)));
        let (lend, body) = self.body_of_round();
        let load = wrapper.resolve(&quote!(#batch.load::<#returns>(#errors, #body)));
        let (patterns, get_handle) = (self.bind_patterns_for_options(), self.handle_of(single));
        let answer = self.or_fallback(&quote!(#done));
        wrapper.function_with(&quote! {
            #patterns
            let (#handle, #bypass) = #rt::Bypass::ask(|| #get_handle);
            #ask_single
            let #slice = #rt::batch_keys(&#handle, #keys);
            let mut #batch = #rt::batch_types(&#handle, #layout).returning::<#returns>().batch(#start);
            let #done = loop {
                let #missing = match #next {
                    #rt::ControlFlow::Continue(#missing) => #missing,
                    #rt::ControlFlow::Break(#done) => break #done,
                };
                #[allow(unused_variables, unused_mut)]
                let mut #keys = #narrowed;
                #lend
                if let #rt::Some(#done) = #load {
                    break #done;
                }
            };
            #answer
        })
    }

    fn handle_of(&self, Single { path, handle_arguments }: &Single) -> TokenStream {
        let (method, function) = (self.method, handle_path(path));
        let (receiver, arguments) = (method.function.receiver(), quote!(#(#handle_arguments),*));
        let owner = match (method.options.path("handle"), &receiver) {
            _ if path.segments.len() > 1 => quote!(),
            (Some(declarer), _) => quote!(<Self as #declarer>::),
            (None, Some(receiver)) => return quote!(#receiver.#function(#arguments)),
            (None, None) if method.has_self_type() => quote!(Self::),
            (None, None) => quote!(),
        };
        let receiver = receiver.map(|receiver| match method.function.borrows_receiver() {
            Some(_) => quote!(#receiver,),
            None => quote!(&*#receiver,),
        });
        quote!(#owner #function(#receiver #arguments))
    }

    /// Statements that lend the body what it would otherwise keep, and the body as a future.
    fn body_of_round(&self) -> (TokenStream, TokenStream) {
        let (method, rt, wrapper) = (self.method, &self.rt, self.wrapper());
        let (mut lend, mut statements) = (TokenStream::new(), wrapper.statements());
        // A body that makes its own future moves the arguments into it.
        if matches!(method.flavor, Flavor::ImplFuture | Flavor::BoxedFuture) {
            let lent = |name: &Ident, borrow| match borrow {
                Some(Borrow::Shared) => quote!(#name),
                Some(Borrow::Mutable(_)) => quote!(&mut *#name),
                None => quote!(#rt::Clone::clone(&#name)),
            };
            let is_lent =
                |argument: &&Argument| method.is_skipped(argument) && method.body_uses(argument);
            for Argument { name, ty, .. } in method.arguments.iter().filter(is_lent) {
                let lent = lent(name, Borrow::of(ty));
                lend.extend(quote!(#[allow(unused_variables, unused_mut)] let mut #name = #lent;));
            }
            if let Some(receiver) = method.function.receiver() {
                let (this, lent) =
                    (private("this"), lent(&receiver, method.function.borrows_receiver()));
                lend.extend(quote!(let #this = #lent;));
                statements = tokens::rename_self(&statements, &this);
            }
        }
        let body = wrapper.runnable(&self.bind_patterns(), statements, Captures::Borrow);
        match method.flavor {
            Flavor::Sync => (lend, quote!(async { #rt::run(#body) })),
            _ => (lend, body),
        }
    }
}
