//! The options of `#[cacheable(..)]`.

use std::time::Duration;

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{
    Error, Expr, ExprLit, Ident, Lit, LitBool, Path, Result, Token, Type, parenthesized, token,
};

use super::{Target, duration, ungroup_expr};

#[derive(Clone, Copy)]
enum Kind {
    Time,
    Flag,
    Expr,
    Path,
    /// A flag or a path.
    Handle,
    Batch,
    NotFound,
    Skip,
    Key,
    Reads,
}

/// Each option, with an example for error messages.
const OPTIONS: &[(&str, Kind, &str)] = &[
    ("ttl", Kind::Time, r#" = "5m""#),
    ("null_ttl", Kind::Time, r#" = "30s""#),
    ("jitter", Kind::Time, r#" = "5s""#),
    ("lock", Kind::Flag, " = true"),
    ("lock_timeout", Kind::Time, r#" = "10s""#),
    ("share_errors", Kind::Flag, " = false"),
    ("capacity", Kind::Expr, " = 10_000"),
    ("weigh", Kind::Expr, " = |value| value.len()"),
    ("null_capacity", Kind::Expr, " = 10_000"),
    ("skip", Kind::Skip, "(db)"),
    ("key", Kind::Key, "(locale: u32 = self.locale)"),
    ("reads", Kind::Reads, "(Post { id })"),
    ("tenant", Kind::Expr, " = self.tenant"),
    ("bypass", Kind::Expr, " = self.in_transaction"),
    ("validate", Kind::Expr, " = id > 0"),
    ("not_found", Kind::NotFound, " = Error::NotFound"),
    ("plain", Kind::Flag, ""),
    ("batch", Kind::Batch, " = by_id"),
    ("refresh", Kind::Time, r#" = "1m""#),
    ("defer", Kind::Flag, " = true"),
    ("stale", Kind::Time, r#" = "10m""#),
    ("timeout", Kind::Time, r#" = "2s""#),
    ("limits", Kind::Expr, " = self.limits"),
    ("caller", Kind::Expr, " = client_ip"),
    ("fallback", Kind::Expr, " = |why| Err(Error::Busy(why))"),
    ("remote", Kind::Expr, r#" = "users""#),
    ("local_ttl", Kind::Time, r#" = "10s""#),
    ("version", Kind::Expr, " = 2"),
    ("name", Kind::Expr, r#" = "users""#),
    ("cache", Kind::Expr, " = self.cache"),
    ("crate", Kind::Path, " = ::cacheable_runtime"),
    ("handle", Kind::Handle, " = false"),
];

#[derive(Clone)]
pub enum Time {
    Literal(Duration),
    Never,
    /// A `Duration`, or for `ttl` a closure that returns one.
    Expr(Box<Expr>),
}

#[derive(Clone)]
pub struct KeyPart {
    pub name: Ident,
    pub ty: Type,
    pub value: Expr,
}

/// The method whose entries a batch shares.
#[derive(Clone)]
pub struct Single {
    pub path: Path,
    /// What its handle's function takes: the arguments that its `cache` and `tenant` use.
    pub handle_arguments: Vec<Expr>,
}

/// The error that means "no such row".
#[derive(Clone)]
pub enum NotFound {
    Variant(Path),
    Closures { is_it: Box<Expr>, make_it: Box<Expr> },
}

#[derive(Clone)]
enum Value {
    Time(Time),
    Flag(bool),
    Expr(Box<Expr>),
    Path(Path),
    Single(Box<Single>),
    NotFound(NotFound),
    Reads(Vec<Target>),
    /// Kept in `skip` or `key`.
    List,
}

#[derive(Clone, Default)]
pub struct Options {
    given: Vec<(Ident, Value)>,
    pub skip: Vec<Ident>,
    pub key: Vec<KeyPart>,
}

impl Options {
    fn get(&self, option: &str) -> Option<&(Ident, Value)> {
        debug_assert!(OPTIONS.iter().any(|known| known.0 == option));
        self.given.iter().find(|(name, _)| name == option)
    }

    pub fn names(&self) -> impl Iterator<Item = &Ident> {
        self.given.iter().map(|(name, _)| name)
    }

    /// The option's name as the user wrote it, to point at.
    pub fn name(&self, option: &str) -> Option<&Ident> {
        self.get(option).map(|(name, _)| name)
    }

    pub fn time(&self, option: &str) -> Option<&Time> {
        match self.get(option)? {
            (_, Value::Time(time)) => Some(time),
            _ => None,
        }
    }

    pub fn flag(&self, option: &str) -> Option<bool> {
        match self.get(option)? {
            (_, Value::Flag(flag)) => Some(*flag),
            _ => None,
        }
    }

    pub fn expr(&self, option: &str) -> Option<&Expr> {
        match self.get(option)? {
            (_, Value::Expr(expr) | Value::Time(Time::Expr(expr))) => Some(expr),
            _ => None,
        }
    }

    pub fn path(&self, option: &str) -> Option<&Path> {
        match self.get(option)? {
            (_, Value::Path(path)) => Some(path),
            _ => None,
        }
    }

    pub fn batch(&self) -> Option<&Single> {
        match self.get("batch")? {
            (_, Value::Single(single)) => Some(single),
            _ => None,
        }
    }

    pub fn not_found(&self) -> Option<&NotFound> {
        match self.get("not_found")? {
            (_, Value::NotFound(not_found)) => Some(not_found),
            _ => None,
        }
    }

    pub fn reads(&self) -> Option<&[Target]> {
        match self.get("reads")? {
            (_, Value::Reads(reads)) => Some(reads),
            _ => None,
        }
    }

    /// `tenant = false` is none.
    pub fn tenant(&self) -> Option<&Expr> {
        self.expr("tenant").filter(|it| {
            !matches!(it, Expr::Lit(ExprLit { lit: Lit::Bool(LitBool { value: false, .. }), .. }))
        })
    }

    /// Adds the defaults that `apply`. Key parts add up, as dropping a tenant would leak its rows.
    pub fn inherit(&mut self, defaults: &Self, apply: impl Fn(&Ident) -> bool) {
        for (name, value) in defaults.given.iter().filter(|(name, _)| apply(name)) {
            if name == "key" {
                self.key.splice(..0, defaults.key.iter().cloned());
            }
            if !self.names().any(|own| own == name) {
                self.given.push((name.clone(), value.clone()));
            }
        }
    }

    /// Makes the method's own `bypass`, if it has one, hold whenever `also` does.
    pub fn widen_bypass(&mut self, also: &Expr) {
        if let Some((_, Value::Expr(own))) =
            self.given.iter_mut().find(|(name, _)| name == "bypass")
        {
            **own = syn::parse_quote!((#also) || (#own));
        }
    }

    fn parse_one(&mut self, input: ParseStream) -> Result<()> {
        let name = input.call(Ident::parse_any).map_err(|error| {
            Error::new(error.span(), r#"expected an option, such as `ttl = "5m"`"#)
        })?;
        let &(_, kind, example) =
            OPTIONS.iter().find(|known| name == known.0).ok_or_else(|| unknown(&name))?;
        if self.names().any(|earlier| *earlier == name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice; keep one")));
        }
        let usage = |span| Error::new(span, format!("write this option like `{name}{example}`"));
        let reword = |error: Error| usage(error.span());
        let value = match kind {
            Kind::Skip | Kind::Key | Kind::Reads if !input.peek(token::Paren) => return Err(usage(name.span())),
            Kind::Skip => {
                self.skip = list(input, Ident::parse_any).map_err(reword)?;
                Value::List
            }
            Kind::Key => {
                self.key = list(input, KeyPart::parse).map_err(reword)?;
                Value::List
            }
            Kind::Reads => {
                let inside;
                parenthesized!(inside in input);
                Value::Reads(Target::list(&inside)?)
            }
            Kind::NotFound => Value::NotFound(not_found(input).ok_or_else(|| {
                let forms = "name a unit variant, like `not_found = Error::NotFound`, or write `not_found(|error| is_it, || make_it)`";
                Error::new(name.span(), forms)
            })?),
            Kind::Flag | Kind::Handle if input.is_empty() || input.peek(Token![,]) => {
                Value::Flag(true)
            }
            _ if input.parse::<Token![=]>().is_err() => return Err(usage(name.span())),
            Kind::Handle if !input.peek(LitBool) => Value::Path(input.parse().map_err(reword)?),
            Kind::Flag | Kind::Handle => {
                Value::Flag(input.parse::<LitBool>().map_err(reword)?.value)
            }
            Kind::Path => Value::Path(input.parse().map_err(reword)?),
            Kind::Batch => Value::Single(input.parse().map_err(reword)?),
            Kind::Expr => Value::Expr(Box::new(ungroup_expr(input.parse().map_err(reword)?))),
            Kind::Time => Value::Time(time(&name, ungroup_expr(input.parse().map_err(reword)?))?),
        };
        self.given.push((name, value));
        Ok(())
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            options.parse_one(input)?;
            if !input.is_empty() {
                input.parse::<Token![,]>().map_err(|error| {
                    Error::new(error.span(), "expected `,` and the next option")
                })?;
            }
        }
        Ok(options)
    }
}

impl Parse for KeyPart {
    fn parse(input: ParseStream) -> Result<Self> {
        let name = input.parse()?;
        input.parse::<Token![:]>()?;
        let ty = input.parse()?;
        input.parse::<Token![=]>()?;
        Ok(Self { name, ty, value: input.parse()? })
    }
}

impl Parse for Single {
    fn parse(input: ParseStream) -> Result<Self> {
        let path = input.parse()?;
        if input.peek(Token![.]) {
            return Err(input.error("expected a name"));
        }
        let handle_arguments =
            if input.peek(token::Paren) { list(input, Expr::parse)? } else { Vec::new() };
        Ok(Self { path, handle_arguments })
    }
}

fn not_found(input: ParseStream) -> Option<NotFound> {
    if input.peek(token::Paren) {
        let closures = <[Expr; 2]>::try_from(list(input, Expr::parse).ok()?).ok()?;
        let [is_it, make_it] = closures.map(ungroup_expr).map(Box::new);
        return Some(NotFound::Closures { is_it, make_it });
    }
    input.parse::<Token![=]>().ok()?;
    match ungroup_expr(input.parse().ok()?) {
        Expr::Path(variant) if variant.qself.is_none() => Some(NotFound::Variant(variant.path)),
        _ => None,
    }
}

pub(super) fn list<T>(input: ParseStream, parse: fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let inside;
    parenthesized!(inside in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated_with(&inside, parse)?.into_iter().collect())
}

fn time(option: &Ident, expr: Expr) -> Result<Time> {
    let is_ttl = option == "ttl";
    let parsed = match &expr {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => match text.value() {
            never if never == "never" && is_ttl => Ok(Time::Never),
            never if never == "never" => Err(format!(
                r#"only `ttl` can be "never"; give `{option}` a duration or leave it out"#
            )),
            text => duration::parse(&text).map(Time::Literal),
        },
        Expr::Lit(_) => {
            Err(format!(r#"a duration needs quotes and a unit, like `{option} = "30s"`"#))
        }
        Expr::Closure(_) if !is_ttl => {
            Err(format!("only `ttl` can be a closure; give `{option}` a duration"))
        }
        _ => return Ok(Time::Expr(Box::new(expr))),
    };
    parsed.map_err(|message| Error::new_spanned(expr, message))
}

fn unknown(name: &Ident) -> Error {
    let (written, known) = (name.to_string(), OPTIONS.iter().map(|known| known.0));
    let nearest = known.clone().map(|option| (distance(&written, option), option)).min();
    let advice = match nearest {
        Some((distance, option)) if distance <= 2 && distance < written.len() => {
            format!("did you mean `{option}`?")
        }
        _ => format!("the options are {}", known.collect::<Vec<_>>().join(", ")),
    };
    Error::new(name.span(), format!("unknown option `{name}`; {advice}"))
}

/// The number of one-letter edits between two words.
fn distance(a: &str, b: &str) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (done, letter) in a.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (column, other) in b.bytes().enumerate() {
            let best = (diagonal + usize::from(letter != other))
                .min(row[column] + 1)
                .min(row[column + 1] + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[b.len()]
}
