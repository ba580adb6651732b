//! `#[cache_evict]` and `#[cache_transaction]`. Each sets something up before the body that makes its
//! writes when it is finished or dropped.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, Ident};

use super::body::{Captures, Wrapper};
use super::cache::require_field;
use super::patterns::{Patterns, in_loops};
use super::{runtime_crate, tuple};
use crate::parse::{Argument, Borrow, Flavor, Function, Passing, Target, Targets, variables_in};
use crate::sources::is_late;
use crate::tokens::{self, private};

pub fn evict(function: &Function, written: &Targets) -> TokenStream {
    let krate = &runtime_crate(written.runtime.as_ref());
    let (rt, writes) = (&quote!(#krate::__expansion), private("writes"));
    let arguments = function.clone().name_arguments();
    let mut emitter = Evictions { krate, arguments: &arguments, before: quote!(), hoisted: 0 };
    let mut after = TokenStream::new();
    for target in &written.targets {
        if let Target::OfResult { result, ty, targets, .. } = target {
            let (ty, success) = (ty.iter(), private("success"));
            let learn = emitter.later(targets, &variables_in(result));
            after.extend(quote!({ let #result #(: #ty)* = #success; #learn }));
        } else {
            emitter.now(target);
        }
    }
    let new = match (
        Target::patterns(&written.targets).is_empty(),
        &written.cache,
        function.receiver(),
    ) {
        (true, ..) => quote!(#rt::Invalidation::new()),
        (_, Some(cache), _) => {
            let cache = tokens::located_at(cache, quote!(&(#cache)));
            quote!(#rt::Invalidation::on(#cache))
        }
        (_, None, None) => quote!(#rt::Invalidation::on(#krate::Cache::global())),
        (_, None, Some(receiver)) => {
            let field = quote_spanned!(receiver.span()=> #receiver.cache);
            let explain = require_field(rt, &field);
            quote!({ if false { use #rt::traits::*; #explain } #rt::Invalidation::on(&#field) })
        }
    };
    let mut variables = arguments.iter().flat_map(Argument::variables).chain(function.receiver());
    let captures = match variables.any(|it| tokens::find_variable(&after, &it).is_some()) {
        true => Captures::Borrow,
        false => Captures::Move,
    };
    let (wrapper, before) = (Wrapper { function, rt }, emitter.before);
    let body = wrapper.runnable(&TokenStream::new(), wrapper.statements(), captures);
    let run = match function.flavor().0 {
        Flavor::Sync => quote!(#rt::run(#body)),
        _ => quote!(#body.await),
    };
    let [success, outcome] = ["success", "outcome"].map(private);
    let after = (!after.is_empty())
        .then(|| quote!(if let #rt::Ok(#success) = &#outcome { #after #writes.learnt(); }));
    finishing(&wrapper, &quote!(let mut #writes = #new; #before), &run, &quote!(#after))
}

pub fn transaction(function: &Function, written: &Targets) -> TokenStream {
    let krate = runtime_crate(written.runtime.as_ref());
    let (rt, writes) = (&quote!(#krate::__expansion), private("writes"));
    let wrapper = Wrapper { function, rt };
    let body = wrapper.runnable(&TokenStream::new(), wrapper.statements(), Captures::Move);
    let run = match function.flavor().0 {
        Flavor::Sync => quote!(#writes.run(#body)),
        _ => quote!(#writes.drive(#body).await),
    };
    finishing(&wrapper, &quote!(let mut #writes = #rt::Transaction::new();), &run, &quote!())
}

/// A function that finishes `__writes` after its body has `run`, and waits for the receipt.
fn finishing(
    wrapper: &Wrapper<'_>,
    before: &TokenStream,
    run: &TokenStream,
    after: &TokenStream,
) -> TokenStream {
    let (rt, (flavor, returns)) = (wrapper.rt, wrapper.function.flavor());
    let [writes, kind, outcome, split] = ["writes", "kind", "outcome", "split"].map(private);
    let confirm = wrapper.resolve(&quote!(#writes.finish()));
    // An error that is not `Send` must not be held across an await.
    let confirm_without_await = match flavor {
        Flavor::Sync => confirm.clone(),
        _ => quote!(#writes.finish()),
    };
    let find_kind = match tokens::find_impl_trait(&returns) {
        Some(_) => quote!(#rt::AsPlain),
        None => quote!(#rt::Probe::<#returns>::NEW.outcome_kind()),
    };
    wrapper.function_with(&quote! {
        #before
        let #kind = #find_kind;
        let #outcome = {
            let #split = #kind.split(#run);
            match #split {
                #rt::ControlFlow::Continue(#outcome) => #outcome,
                #rt::ControlFlow::Break(#outcome) => {
                    #rt::ignore(#confirm_without_await);
                    return #outcome;
                }
            }
        };
        #after
        #rt::ignore(#confirm);
        #kind.join(#outcome)
    })
}

struct Evictions<'a> {
    krate: &'a TokenStream,
    arguments: &'a [Argument],
    /// The statements for before the body.
    before: TokenStream,
    hoisted: usize,
}

impl Evictions<'_> {
    /// Adds a target that does not need the result.
    fn now(&mut self, target: &Target) {
        let (krate, writes) = (self.krate, private("writes"));
        // The body still needs the argument.
        let items_of = |items: &Expr| {
            let is_it = |argument: &Argument| matches!(items, Expr::Path(it) if it.path.is_ident(&argument.name));
            match self
                .arguments
                .iter()
                .find(|it| is_it(it))
                .map(|it| (Borrow::of(&it.ty), Passing::of(&it.ty)))
            {
                Some((Some(Borrow::Mutable(_)), _)) => quote!(&*#items),
                Some((_, Passing::Owned(_))) => {
                    quote!(#krate::__expansion::Probe::of(&#items).items(&#items))
                }
                _ => quote!(#items),
            }
        };
        let statements =
            in_loops(std::slice::from_ref(target), &items_of, &mut |target| match target {
                Target::Call { handle, key } => add_call(handle, key.as_deref()),
                Target::Rows(pattern) => {
                    let pattern = Patterns { krate }.as_written(pattern);
                    quote!(#writes.known.push(#pattern);)
                }
                _ => unreachable!("checked"),
            });
        self.before.extend(statements);
    }

    /// Adds what stands in for targets that need the `late` variables, and returns the statements
    /// that add the targets themselves.
    fn later(&mut self, targets: &[Target], late: &[Ident]) -> TokenStream {
        let (emitter, writes) = (Patterns { krate: self.krate }, private("writes"));
        let mut late = late.to_vec();
        Target::walk(targets, &[], &mut |_, bound| late.extend_from_slice(bound));
        in_loops(targets, &Expr::to_token_stream, &mut |target| match target {
            Target::Call { handle, key } => {
                let handle = self.hoist(quote!(#handle));
                self.before.extend(quote!(#writes.unknown.all(&#handle);));
                add_call(&handle, key.as_deref())
            }
            Target::Rows(pattern) => {
                let term = |column: &Ident, value: &Expr| {
                    emitter.term(&pattern.table, column, value, value)
                };
                let early = self.hoist(emitter.pattern(pattern, |column, value| {
                    (!is_late(value, &late)).then(|| term(column, value))
                }));
                self.before.extend(quote!(#writes.unknown.push(#early.clone());));
                let terms = pattern.columns.iter().filter(|(_, value)| is_late(value, &late));
                let terms = terms.map(|(column, value)| term(column, value));
                quote!(#writes.known.push(#early.clone() #(.with(#terms))*);)
            }
            _ => unreachable!("checked"),
        })
    }

    /// Evaluates something before the body, which may move what it is made from.
    fn hoist(&mut self, value: TokenStream) -> Ident {
        let name = private(&format!("early{}", self.hoisted));
        self.hoisted += 1;
        self.before.extend(quote!(let #name = #value;));
        name
    }
}

fn add_call(handle: &impl ToTokens, key: Option<&[Expr]>) -> TokenStream {
    let writes = private("writes");
    let key = match key {
        None => return quote!(#writes.known.all(&#handle);),
        Some([only]) => quote!(#only),
        Some(parts) => tokens::located_at(quote!(#(#parts)*), tuple(parts)),
    };
    quote!(#writes.known.key(&#handle, #key);)
}
