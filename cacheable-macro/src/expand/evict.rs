//! `#[cache_evict]`: the targets are gathered before the body, and dropping them invalidates them too.

use proc_macro2::TokenStream;
use quote::quote;

use super::body::{Captures, Wrapper};
use super::{runtime_crate, tuple};
use crate::parse::{Argument, Flavor, Function, Target, Targets};
use crate::tokens::{self, private};

pub fn expand(function: &Function, Targets { runtime, targets }: &Targets) -> TokenStream {
    let krate = runtime_crate(runtime.as_ref());
    let rt = &quote!(#krate::__expansion);
    let wrapper = Wrapper { function, rt };
    let [eviction, kind, success, outcome] =
        ["eviction", "kind", "success", "outcome"].map(private);

    let (mut before, mut after) = (TokenStream::new(), TokenStream::new());
    for (position, Target { handle, key, result }) in targets.iter().enumerate() {
        let key = key.as_ref().map(|parts| match &parts[..] {
            [only] => quote!(#only),
            parts => tokens::located_at(quote!(#(#parts)*), tuple(parts)),
        });
        match (key, result) {
            (None, _) => before.extend(quote!(#eviction.all(&#handle);)),
            (Some(key), None) => before.extend(quote!(#eviction.key(&#handle, #key);)),
            (Some(key), Some(result)) => {
                let unknown = private(&format!("unknown{position}"));
                before.extend(quote!(let #unknown = #eviction.unknown(#handle);));
                after.extend(quote! {
                    if let #rt::Ok(#success) = &#outcome {
                        let #result = #success;
                        #eviction.learn(&#unknown, #key);
                    }
                });
            }
        }
    }

    let (flavor, returns) = function.flavor();
    let captures =
        if reads_arguments(&after, function) { Captures::Borrow } else { Captures::Move };
    let body = wrapper.runnable(&TokenStream::new(), wrapper.statements(), captures);
    let confirm = wrapper.resolve(&quote!(#eviction.finish()));
    // An error that is not `Send` must not be held across an await.
    let (run, confirm_without_await) = match flavor {
        Flavor::Sync => (quote!(#rt::run(#body)), confirm.clone()),
        _ => (quote!(#body.await), quote!(#eviction.finish())),
    };
    let find_kind = match tokens::find_impl_trait(&returns) {
        Some(_) => quote!(#rt::AsPlain),
        None => quote!(#rt::Probe::<#returns>::NEW.outcome_kind()),
    };
    wrapper.function_with(&quote! {
        let mut #eviction = #rt::Invalidation::new();
        #before
        let #kind = #find_kind;
        let #outcome = match #kind.split(#run) {
            #rt::ControlFlow::Continue(#outcome) => #outcome,
            #rt::ControlFlow::Break(#outcome) => {
                #rt::ignore(#confirm_without_await);
                return #outcome;
            }
        };
        #after
        #rt::ignore(#confirm);
        #kind.join(#outcome)
    })
}

fn reads_arguments(statements: &TokenStream, function: &Function) -> bool {
    let arguments = function.clone().name_arguments();
    let mut variables = arguments.iter().flat_map(Argument::variables).chain(function.receiver());
    variables.any(|variable| tokens::find_variable(statements, &variable).is_some())
}
