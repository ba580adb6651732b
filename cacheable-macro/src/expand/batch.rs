//! A method of many keys. Its body runs in a loop, with the slice narrowed to the keys to load.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Path;

use super::Emitter;
use super::body::Captures;
use crate::method::handle_name;
use crate::parse::Flavor;
use crate::tokens::private;

impl Emitter<'_> {
    pub fn batch(&self, single: &Path) -> TokenStream {
        let (method, rt, wrapper) = (self.method, &self.rt, self.wrapper());
        let (options, returns) = (&method.options, &method.returns);
        let [handle, batch, missing, done] = ["handle", "batch", "missing", "done"].map(private);
        let keys = method.key_arguments().map(|keys| &keys.name).next();

        let mut single = single.clone();
        if let Some(last) = single.segments.last_mut() {
            last.ident = handle_name(&last.ident);
        }
        let get_handle = match (method.function.receiver(), single.segments.len()) {
            (Some(receiver), 1) => quote!(#receiver.#single()),
            (Some(receiver), _) => quote!(#single(#receiver)),
            (None, 1) if method.in_annotated_impl => quote!(Self::#single()),
            (None, _) => quote!(#single()),
        };

        let (load_options, caller, errors) =
            (self.options(true), self.caller(), self.error_sharing());
        let valid = options.expr("validate").map_or(quote!(true), |valid| quote!(#valid));
        let mut start =
            quote!(#rt::Batch::look_up(&#handle, #keys, #valid, #load_options, #caller));
        if let Some(bypass) = options.expr("bypass") {
            start = quote!(if (#bypass) { #rt::Batch::bypassing(&#handle, #keys) } else { #start });
        }
        let mut body =
            wrapper.runnable(&self.bind_patterns(), wrapper.statements(), Captures::Borrow);
        if method.flavor == Flavor::Sync {
            body = quote!(async { #rt::run(#body) });
        }
        let next = wrapper.resolve(&quote!(#batch.next::<#returns>(#errors)));
        let load = wrapper.resolve(&quote!(#batch.load::<#returns>(#errors, #body)));
        let (patterns, answer) =
            (self.bind_patterns_for_options(), self.or_fallback(&quote!(#done)));
        let ty =
            method.key_arguments().map(|keys| crate::parse::Passing::of(&keys.ty).inner()).next();
        wrapper.function_with(&quote! {
            #patterns
            let #handle = #get_handle;
            let mut #batch = #start;
            let #done = loop {
                let #missing = match #next {
                    #rt::ControlFlow::Continue(#missing) => #missing,
                    #rt::ControlFlow::Break(#done) => break #done,
                };
                #[allow(unused_variables, unused_mut)]
                let mut #keys: &#ty = &#missing;
                if let #rt::Some(#done) = #load {
                    break #done;
                }
            };
            #answer
        })
    }
}
