//! Refuses what cannot work, with a message that names the fix.

mod targets;

use std::fmt::Display;
use std::time::Duration;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ImplItem, ItemImpl, Result, Type};

pub use self::targets::{evictions, only_patterns};
use crate::method::{Method, WITHOUT_ARGUMENTS};
use crate::parse::{
    Argument, Borrow, Flavor, Function, NotFound, Options, Passing, Time, last_argument_of,
    types_and_constants, ungroup,
};
use crate::tokens;

/// The longest tuple that `Hash` is implemented for.
const MOST_KEY_PARTS: usize = 12;

/// The options that a batch does not take from its single method.
pub const BATCH_OPTIONS: &[&str] = &[
    "batch",
    "skip",
    "bypass",
    "validate",
    "limits",
    "timeout",
    "caller",
    "fallback",
    "share_errors",
    "crate",
    "handle",
];
/// The options that shape a handle's type.
const DECLARATION_OPTIONS: &[&str] = &["skip", "key", "plain", "crate"];

/// An error at `place`, if there is one.
fn refuse(place: Option<Span>, message: impl Display) -> Result<()> {
    place.map_or(Ok(()), |span| Err(Error::new(span, message)))
}

fn first_not_in<'a>(options: &'a Options, allowed: &[&str]) -> Option<&'a Ident> {
    options.names().find(|name| !allowed.iter().any(|allowed| name == allowed))
}

pub fn function(function: &Function, attribute: &str) -> Result<()> {
    refuse(
        function.sig.constness.map(|keyword| keyword.span),
        format!("`#[{attribute}]` needs to run code that a `const fn` cannot; remove `const`"),
    )?;
    refuse(
        function.detached_future().filter(|_| function.borrows_receiver().is_some()),
        format!(
            "`#[{attribute}]` uses `self` when the future is polled, so the future must borrow it; write `'_` here, or take `self: Arc<Self>`"
        ),
    )
}

pub fn impl_defaults(defaults: &Options, block: &ItemImpl) -> Result<()> {
    for option in ["name", "remote", "batch", "not_found", "plain"] {
        refuse(
            defaults.name(option).map(Ident::span),
            format!("methods cannot share one `{option}`; move it to a method"),
        )?;
    }
    // Without one of these, a method would give out rows that are not its caller's to see.
    for option in ["key", "tenant", "cache", "bypass"]
        .into_iter()
        .filter(|option| defaults.name(option).is_some())
    {
        refuse(
            block.items.iter().find(|item| matches!(item, ImplItem::Macro(_))).map(Spanned::span),
            format!(
                "methods that this macro defines would not get the block's `{option}`; move it to an `impl` block of its own"
            ),
        )?;
    }
    Ok(())
}

pub fn trait_defaults(defaults: &Options) -> Result<()> {
    match first_not_in(defaults, &["crate"]) {
        Some(option) => refuse(
            Some(option.span()),
            format!(
                "on a trait, the attribute only declares handles; move `{option}` to a method or to the impl"
            ),
        ),
        None => Ok(()),
    }
}

/// Whether the handles of a trait impl can move to an inherent one.
pub fn inherent_home(block: &ItemImpl) -> Result<()> {
    const FIX: &str = "put `#[cacheable]` on the trait's methods, and add `handle = TheTrait` here";
    let self_ty = &block.self_ty;
    for name in types_and_constants(&block.generics) {
        refuse(
            tokens::find_word(self_ty, name).is_none().then(|| name.span()),
            format!(
                "`{name}` is not part of the implementing type, so an inherent impl cannot hold the handles; {FIX}"
            ),
        )?;
        refuse(
            matches!(&**self_ty, Type::Path(ty) if ty.path.is_ident(name)).then(|| self_ty.span()),
            format!("`{name}` could be any type, so no inherent impl can hold the handles; {FIX}"),
        )?;
    }
    Ok(())
}

pub fn method(method: &Method) -> Result<()> {
    function(&method.function, "cacheable")?;
    signature(method)?;
    if method.options.batch().is_some() {
        batch(method)?;
    } else {
        key(method)?;
    }
    if method.function.body.is_none() {
        return declaration(method);
    }
    targets::reads(method)?;
    receiver(method)?;
    expressions(method)?;
    combinations(method)?;
    background(method)
}

fn signature(method: &Method) -> Result<()> {
    let Method { function, options, arguments, .. } = method;
    refuse(
        tokens::find_impl_trait(&method.returns),
        "an `impl Trait` cannot be cached; name the type",
    )?;
    refuse(
        borrow_in_value(method.success_type()),
        "a cached value outlives the call, so it cannot borrow; return an owned type, such as `String` or `Arc<str>`",
    )?;
    for input in &function.sig.inputs {
        let FnArg::Typed(argument) = input else { continue };
        refuse(
            argument.attrs.iter().find(|attr| attr.path().is_ident("cfg")).map(Spanned::span),
            "a key cannot depend on `cfg`; put the `#[cfg]` on the whole function",
        )?;
    }
    for name in &options.skip {
        let is_argument = |argument: &Argument| argument.variables() == [name.clone()];
        if function.receiver().as_ref() != Some(name) && !arguments.iter().any(is_argument) {
            refuse(
                Some(name.span()),
                format!(
                    "`{name}` is not an argument of this function; `skip` takes the names of whole arguments"
                ),
            )?;
        }
    }
    Ok(())
}

/// Where a type that is plainly the value borrows. The arguments of a closure do not count.
fn borrow_in_value(ty: &Type) -> Option<Span> {
    let item = match ungroup(ty) {
        Type::Reference(_) | Type::Tuple(_) | Type::Array(_) => ty,
        _ => last_argument_of(ty, &["Option", "Vec", "Box", "Arc"])?,
    };
    let is_callable = |tree| tokens::is_word(tree, "fn") || tokens::is_word(tree, "Fn");
    let trees = tokens::trees(item);
    tokens::find_borrow(item).filter(|_| !trees.iter().map(Some).any(is_callable))
}

fn key(method: &Method) -> Result<()> {
    const FIX: &str =
        "leave it out with `skip(..)`, and add an owned form with `key(name: Type = expr)`";
    let Method { function, options, .. } = method;
    let arguments = method.key_arguments().map(|argument| &argument.ty);
    let types: Vec<&Type> = arguments.chain(options.key.iter().map(|part| &part.ty)).collect();
    for ty in &types {
        let inner = Passing::of(ty).inner();
        refuse(
            tokens::find_impl_trait(ty),
            format!("an `impl Trait` cannot be part of a key; {FIX}"),
        )?;
        if let Some(Borrow::Mutable(keyword)) = Borrow::of(ty) {
            refuse(
                Some(keyword),
                "a `&mut` argument cannot be part of a key; leave it out with `skip(..)`",
            )?;
        }
        refuse(
            tokens::find_borrow(inner),
            format!("a nested borrow cannot be kept in a key; {FIX}"),
        )?;
    }
    for (position, part) in options.key.iter().enumerate() {
        let is_repeated = options.key[..position].iter().any(|earlier| earlier.name == part.name);
        refuse(
            is_repeated.then(|| part.name.span()),
            format!("the key already has a part `{}`; rename or remove one", part.name),
        )?;
    }
    refuse(
        types
            .iter()
            .map(Spanned::span)
            .chain(method.inferred_parts().iter().map(Spanned::span))
            .nth(MOST_KEY_PARTS),
        format!("a key has at most {MOST_KEY_PARTS} parts; group some in a struct"),
    )?;
    if function.receiver().is_none() && function.body.is_some() && options.expr("cache").is_none() {
        refuse(
            options.skip.first().map(Ident::span),
            "with a skipped argument, the global cache could give one database's rows to another; say which cache to use, like `cache = db.cache` or `cache = Cache::global()`",
        )?;
    }
    for argument in method.handle_arguments().into_iter().filter(|_| method.has_handle()) {
        refuse(
            tokens::find_impl_trait(&argument.ty),
            "`cache` or `tenant` uses this argument, so the handle needs its type; name the type, or add `handle = false`",
        )?;
    }
    Ok(())
}

/// With a cache from elsewhere, nothing would tell one `self` from another, and it may be the row.
fn receiver(method: &Method) -> Result<()> {
    let Method { function, options, .. } = method;
    let is_ignored = method.has_foreign_cache()
        && !options
            .key
            .iter()
            .map(|part| &part.value)
            .chain(method.inferred_parts())
            .any(tokens::uses_self)
        && !options.skip.iter().any(|name| name == "self");
    refuse(
        function.receiver().filter(|_| is_ignored).map(|receiver| receiver.span()),
        "`self` is in neither the cache nor the key, so one instance would get another's answer; add what identifies it, like `key(id: u64 = self.id)`, or `skip(self)` if all instances are alike",
    )
}

fn batch(method: &Method) -> Result<()> {
    let Method { function, options, .. } = method;
    if let Some(option) = first_not_in(options, BATCH_OPTIONS) {
        refuse(
            Some(option.span()),
            format!("a batch shares the entries of its single method; move `{option}` there"),
        )?;
    }
    let mut keys = method.key_arguments();
    match keys.next() {
        Some(keys) if matches!(Passing::of(&keys.ty), Passing::Borrowed(_)) => {
            refuse(
                tokens::find_borrow(Passing::of(&keys.ty).inner()),
                "a batch's keys must be owned, like `&[String]`",
            )?;
        }
        other => refuse(
            Some(other.map_or(function.sig.ident.span(), |keys| keys.ty.span())),
            "a batch takes its keys as a slice, like `ids: &[u64]`; list other arguments in `skip(..)`",
        )?,
    }
    refuse(
        keys.next().map(|extra| extra.ty.span()),
        "a batch takes one slice of keys; list other arguments in `skip(..)`, or make them part of each key",
    )
}

fn declaration(method: &Method) -> Result<()> {
    match first_not_in(&method.options, DECLARATION_OPTIONS) {
        Some(option) => refuse(
            Some(option.span()),
            format!(
                "without a body, the attribute only declares the handle; move `{option}` to the impl"
            ),
        ),
        None => Ok(()),
    }
}

fn expressions(method: &Method) -> Result<()> {
    if let Some(NotFound::Closures { is_it, .. }) = method.options.not_found() {
        let argument = method.arguments_in(is_it).next().map(|(_, span)| span);
        refuse(
            argument.or_else(|| tokens::uses_self(is_it).then(|| is_it.span())),
            "the first closure of `not_found` cannot capture; use only the error that it is given",
        )?;
    }
    for option in WITHOUT_ARGUMENTS {
        let Some(expr) = method.options.expr(option) else { continue };
        refuse(
            method.arguments_in(expr).next().map(|(_, span)| span),
            format!(
                "`{option}` is the same for every call, so it cannot use an argument; use a constant or a field of `self`"
            ),
        )?;
        if let syn::Expr::Closure(_) = expr {
            refuse(
                tokens::find_variable(expr, &Ident::new("self", Span::call_site())),
                format!(
                    "the closure of `{option}` cannot capture `self`; use only the value that it is given"
                ),
            )?;
        }
    }
    Ok(())
}

fn combinations(method: &Method) -> Result<()> {
    let options = &method.options;
    let at = |option| options.name(option).map(Ident::span);
    let literal = |option| match options.time(option) {
        Some(Time::Literal(duration)) => Some(*duration),
        _ => None,
    };
    if method.flavor == Flavor::Sync {
        refuse(
            at("timeout"),
            "a blocking call cannot be given up; make the function `async`, or set a timeout in the database driver",
        )?;
    }
    for option in ["timeout", "lock_timeout", "refresh"] {
        if literal(option) == Some(Duration::ZERO) {
            refuse(
                at(option),
                format!("`{option}` cannot be zero; give it a duration or leave it out"),
            )?;
        }
    }
    if let Some(Time::Never) = options.time("ttl") {
        refuse(
            at("stale"),
            r#"a value with `ttl = "never"` does not go stale; remove `stale`, or give `ttl` a duration"#,
        )?;
        refuse(
            at("remote"),
            r#"an entry in Redis must expire, in case a failover loses its invalidation; give `ttl` a duration"#,
        )?;
    }
    let ttl = options.time("ttl").map_or(Some(Duration::from_secs(300)), |_| literal("ttl"));
    if literal("refresh").zip(ttl).is_some_and(|(refresh, ttl)| refresh >= ttl) {
        refuse(
            at("refresh"),
            r#"a value would expire before this refresh; make `refresh` shorter than `ttl`, which is "5m" by default"#,
        )?;
    }
    for option in ["local_ttl", "version"].into_iter().filter(|_| at("remote").is_none()) {
        refuse(
            at(option),
            format!(r#"`{option}` applies only to Redis; add `remote = "name"`, or remove it"#),
        )?;
    }
    Ok(())
}

fn background(method: &Method) -> Result<()> {
    let Some(option) = method.background_option() else { return Ok(()) };
    let outlives = format!("`{option}` runs the body after the call has returned");
    if let Some(Borrow::Mutable(keyword)) = method.function.borrows_receiver() {
        refuse(Some(keyword), format!("{outlives}, on a clone of `self`; take `&self`"))?;
    }
    for argument in method
        .arguments
        .iter()
        .filter(|argument| method.is_skipped(argument) && method.body_uses(argument))
    {
        refuse(
            tokens::find_borrow(&argument.ty),
            format!(
                "{outlives}, so it cannot use a borrowed argument that is skipped; pass it owned, or keep it in `self`"
            ),
        )?;
    }
    Ok(())
}
