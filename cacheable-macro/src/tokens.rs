//! Questions and rewrites on raw tokens, which work on code that is still being typed.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;

/// A name that the user's code cannot see or clash with.
pub fn private(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

pub fn trees(tokens: impl ToTokens) -> Vec<TokenTree> {
    tokens.into_token_stream().into_iter().collect()
}

pub fn is_punct(tree: Option<&TokenTree>, c: char) -> bool {
    matches!(tree, Some(TokenTree::Punct(punct)) if punct.as_char() == c)
}

pub fn is_word(tree: Option<&TokenTree>, word: &str) -> bool {
    matches!(tree, Some(TokenTree::Ident(ident)) if ident == word)
}

fn is_path_separator(trees: &[TokenTree]) -> bool {
    matches!(trees, [TokenTree::Punct(first), ..] if first.as_char() == ':' && first.spacing() == Spacing::Joint)
        && is_punct(trees.get(1), ':')
}

/// The first place, at any depth, where `found` accepts the trees before it and those from it on.
pub fn find(
    tokens: impl ToTokens,
    found: &impl Fn(&[TokenTree], &[TokenTree]) -> bool,
) -> Option<Span> {
    let trees = trees(tokens);
    trees.iter().enumerate().find_map(|(position, tree)| match tree {
        TokenTree::Group(group) => find(group.stream(), found),
        _ => found(&trees[..position], &trees[position..]).then(|| tree.span()),
    })
}

/// Where a type or lifetime parameter is named.
pub fn find_word(tokens: impl ToTokens, word: &Ident) -> Option<Span> {
    find(tokens, &|_, rest| matches!(&rest[0], TokenTree::Ident(ident) if ident == word))
}

pub fn has_word(tokens: impl ToTokens, word: &str) -> bool {
    find(tokens, &|_, rest| is_word(rest.first(), word)).is_some()
}

pub fn uses_self(tokens: impl ToTokens) -> bool {
    find_variable(tokens, &Ident::new("self", Span::call_site())).is_some()
}

/// Where a variable is used: not as a field, method, label or path segment, but in format strings too.
pub fn find_variable(tokens: impl ToTokens, variable: &Ident) -> Option<Span> {
    let name = variable.unraw().to_string();
    find(tokens, &|before, rest| match &rest[0] {
        TokenTree::Ident(ident) if ident.unraw() == name => {
            let last_two = &before[before.len().saturating_sub(2)..];
            let is_member = is_punct(before.last(), '.')
                && !(last_two.len() == 2 && is_punct(last_two.first(), '.'));
            let is_macro =
                is_punct(rest.get(1), '!') && matches!(rest.get(2), Some(TokenTree::Group(_)));
            !(is_member || is_macro || is_path_separator(last_two) || is_punct(rest.get(1), ':'))
        }
        TokenTree::Literal(literal) => {
            let text = literal.to_string();
            [format!("{{{name}}}"), format!("{{{name}:"), format!("{name}$")]
                .iter()
                .any(|use_| text.contains(use_))
        }
        _ => false,
    })
}

/// The names of the functions that are called, and of the methods that are called on `self`. Those
/// behind a path, or on a field and with arguments, get a `.`. Others, such as a row's `get`, are left out.
pub fn called_names(tokens: impl ToTokens) -> BTreeSet<String> {
    let names = RefCell::new(BTreeSet::new());
    find(tokens, &|before, rest| {
        let (TokenTree::Ident(name), Some(next)) = (&rest[0], rest.get(1)) else { return false };
        let has_arguments = match next {
            TokenTree::Group(it) if it.delimiter() == Delimiter::Parenthesis => {
                !it.stream().is_empty()
            }
            _ if is_path_separator(&rest[1..]) && is_punct(rest.get(3), '<') => true,
            _ => return false,
        };
        let mut receivers = before.rchunks(2).take_while(|pair| is_punct(pair.last(), '.'));
        let prefix = match receivers.position(|pair| is_word(pair.first(), "self")) {
            Some(0) => "",
            Some(_) if has_arguments => ".",
            _ if is_punct(before.last(), '.') => return false,
            _ if is_punct(before.last(), ':') && !is_word(before.iter().nth_back(2), "Self") => ".",
            _ => "",
        };
        let name = name.unraw().to_string();
        if !name.starts_with(char::is_uppercase) {
            names.borrow_mut().insert(format!("{prefix}{name}"));
        }
        false
    });
    names.into_inner()
}

/// Where a type borrows for less than `'static`.
pub fn find_borrow(ty: impl ToTokens) -> Option<Span> {
    find(ty, &|_, rest| {
        (is_punct(rest.first(), '&') && !is_punct(rest.get(1), '\''))
            || (is_punct(rest.first(), '\'') && !is_word(rest.get(1), "static"))
    })
}

pub fn find_impl_trait(ty: impl ToTokens) -> Option<Span> {
    find(ty, &|_, rest| is_word(rest.first(), "impl"))
}

/// Rewrites tokens at any depth. `replace` returns how many trees it consumes, and their replacement.
pub fn rewrite(
    tokens: impl ToTokens,
    replace: &impl Fn(&[TokenTree]) -> Option<(usize, TokenStream)>,
) -> TokenStream {
    let (trees, mut rewritten) = (trees(tokens), TokenStream::new());
    let mut rest = &trees[..];
    while let Some(first) = rest.first() {
        let (consumed, replacement) = replace(rest).unwrap_or_else(|| match first {
            TokenTree::Group(group) => {
                let inside = rewrite(group.stream(), replace);
                (1, delimited(group.delimiter(), inside, group.span()))
            }
            other => (1, other.to_token_stream()),
        });
        rewritten.extend(replacement);
        rest = &rest[consumed..];
    }
    rewritten
}

/// Makes an error about `generated` point at the user's tokens. Lints still see it as generated.
pub fn located_at(user: impl ToTokens, generated: TokenStream) -> TokenStream {
    let (user, mut generated) = (trees(user), trees(generated));
    let (Some(first), Some(last)) = (user.first(), user.last()) else {
        return quote!(#(#generated)*);
    };
    // The compiler takes a node's span from its first and last tokens, and `::` is two trees.
    let start = (0..=usize::from(is_path_separator(&generated))).map(|position| (position, first));
    for (position, place) in start.chain([(generated.len() - 1, last)]) {
        let span = generated[position].span().located_at(place.span());
        generated[position].set_span(span);
    }
    quote!(#(#generated)*)
}

/// Replaces the lifetimes that `is_replaced` accepts.
pub fn replace_lifetimes(
    ty: impl ToTokens,
    is_replaced: impl Fn(&Ident) -> bool,
    replacement: &TokenStream,
) -> TokenStream {
    rewrite(ty, &|rest| match rest {
        [tick, TokenTree::Ident(name), ..] if is_punct(Some(tick), '\'') && is_replaced(name) => {
            Some((2, replacement.clone()))
        }
        _ => None,
    })
}

pub fn elide_lifetimes(ty: impl ToTokens) -> TokenStream {
    replace_lifetimes(ty, |lifetime| lifetime != "static", &quote!('_))
}

pub fn delimited(delimiter: Delimiter, inside: TokenStream, span: Span) -> TokenStream {
    let mut group = Group::new(delimiter, inside);
    group.set_span(span);
    group.into_token_stream()
}

/// Renames the receiver in a body. Nested functions have receivers of their own.
pub fn rename_self(body: &TokenStream, name: &Ident) -> TokenStream {
    let ends_item = |tree: &TokenTree| match tree {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        other => is_punct(Some(other), ';'),
    };
    rewrite(body, &|rest| match rest {
        [first, next, ..]
            if is_word(Some(first), "use")
                || is_word(Some(first), "fn") && matches!(next, TokenTree::Ident(_)) =>
        {
            let item = &rest[..=rest.iter().position(ends_item)?];
            Some((item.len(), quote!(#(#item)*)))
        }
        [first, after @ ..] if is_word(Some(first), "self") && !is_path_separator(after) => {
            let mut name = name.clone();
            name.set_span(name.span().located_at(first.span()));
            Some((1, name.into_token_stream()))
        }
        _ => None,
    })
}
