//! A body with its own copies of `self` and of borrowed arguments, so that it can outlive the call.

use proc_macro2::TokenStream;
use quote::quote;

use super::Emitter;
use super::body::Captures;
use crate::parse::{Argument, Passing};
use crate::tokens::{self, private};

/// A statement that makes a copy, and one for the body that gives it the original's type.
type Kept = (TokenStream, TokenStream);

impl Emitter<'_> {
    pub fn detached_body(&self) -> TokenStream {
        let (method, wrapper) = (self.method, self.wrapper());
        let is_lent = |argument: &&Argument| {
            method.body_uses(argument) && tokens::find_borrow(&argument.ty).is_some()
        };
        let arguments = method.key_arguments().filter(is_lent).enumerate();
        let arguments =
            arguments.filter_map(|(position, argument)| self.keep_argument(position, argument));
        let (keep, mut restore): Kept = self.keep_receiver().into_iter().chain(arguments).unzip();
        restore.extend(self.bind_patterns());
        let statements = tokens::rename_self(&wrapper.statements(), &private("this"));
        let body = wrapper.runnable(&restore, statements, Captures::Move);
        quote!({ #keep #body })
    }

    fn keep_receiver(&self) -> Option<Kept> {
        let (function, rt, this) = (&self.method.function, &self.rt, private("this"));
        let (receiver, mutability) = (function.receiver()?, function.sig.receiver()?.mutability);
        Some(match function.borrows_receiver() {
            Some(_) => {
                (quote!(let #this = #rt::keep_receiver(#receiver);), quote!(let #this = &#this;))
            }
            None => (quote!(let #mutability #this = #rt::keep_receiver(&#receiver);), quote!()),
        })
    }

    fn keep_argument(&self, position: usize, argument: &Argument) -> Option<Kept> {
        let (rt, name, kept) = (&self.rt, &argument.name, private(&format!("kept{position}")));
        let (owned, borrowed) = match Passing::of(&argument.ty) {
            Passing::Owned(_) => return None,
            Passing::Borrowed(_) => (quote!(#rt::Kept::new(#name)), quote!(#kept.get())),
            Passing::OptionBorrowed(_) => {
                (quote!(#name.map(#rt::Kept::new)), quote!(#kept.as_ref().map(#rt::Kept::get)))
            }
        };
        let restore = quote!(#[allow(unused_variables, unused_mut)] let mut #name = #borrowed;);
        Some((quote!(let #kept = #owned;), restore))
    }
}
