//! A cached function, its options, and what follows from the two.

use proc_macro2::{Span, TokenTree};
use quote::{ToTokens, format_ident};
use syn::{Expr, GenericParam, Ident, Path, Type};

use crate::parse::{
    Argument, Flavor, Function, KeyPart, NotFound, Options, Target, parameter_name,
    types_and_constants,
};
use crate::{scope, tokens};

/// The options that a handle reads too, when there is no call.
pub const WITHOUT_ARGUMENTS: &[&str] = &[
    "ttl",
    "null_ttl",
    "jitter",
    "lock_timeout",
    "refresh",
    "stale",
    "timeout",
    "local_ttl",
    "capacity",
    "null_capacity",
    "weigh",
    "name",
    "remote",
    "version",
];

pub fn handle_name(method: &Ident) -> Ident {
    format_ident!("{}_cache", method, span = method.span())
}

pub fn handle_path(method: &Path) -> Path {
    let mut path = method.clone();
    if let Some(last) = path.segments.last_mut() {
        last.ident = handle_name(&last.ident);
    }
    path
}

/// What is known of a function's surroundings. An attribute sees only the item that it is on.
#[derive(Clone)]
pub enum Place {
    Unknown,
    /// In an annotated impl.
    Impl {
        parameters: Vec<Ident>,
        /// False for one such as `impl<T> Count<T> for Db`.
        are_all_in_self: bool,
    },
}

pub struct Method {
    pub function: Function,
    pub options: Options,
    pub arguments: Vec<Argument>,
    pub flavor: Flavor,
    /// What a call yields, once awaited.
    pub returns: Type,
    pub place: Place,
}

impl Method {
    pub fn new(mut function: Function, options: Options, place: Place) -> Self {
        let (flavor, returns) = function.flavor();
        Self { arguments: function.name_arguments(), function, options, flavor, returns, place }
    }

    pub fn has_self_type(&self) -> bool {
        !matches!(self.place, Place::Unknown)
            || self.function.receiver().is_some()
            || self.options.path("handle").is_some()
    }

    pub fn has_handle(&self) -> bool {
        self.options.flag("handle") != Some(false) && self.options.batch().is_none()
    }

    /// The option, if any, that runs the body after its caller has left.
    pub fn background_option(&self) -> Option<&Ident> {
        let defer = self.options.name("defer").filter(|_| self.options.flag("defer") == Some(true));
        self.options.name("refresh").or(defer)
    }

    pub fn is_skipped(&self, argument: &Argument) -> bool {
        matches!(&argument.variables()[..], [variable] if self.options.skip.contains(variable))
    }

    pub fn key_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !self.is_skipped(argument))
    }

    /// The `key(..)` parts that are bound when a handle is made, and those that its callers pass.
    pub fn key_parts(&self) -> (Vec<&KeyPart>, Vec<&KeyPart>) {
        self.options.key.iter().partition(|part| self.arguments_in(&part.value).next().is_none())
    }

    /// The arguments that an option's expression uses, and where.
    pub fn arguments_in<'a>(
        &'a self,
        expr: &'a Expr,
    ) -> impl Iterator<Item = (&'a Argument, Span)> {
        self.arguments.iter().filter_map(move |argument| {
            Some((argument, argument.variables().iter().find_map(|it| scope::find_free(expr, it))?))
        })
    }

    /// The arguments that the handle's function takes as well: those of `cache`, and those of a
    /// `tenant` that the key does not give.
    pub fn handle_arguments(&self) -> Vec<&Argument> {
        let exprs: Vec<_> =
            self.options.expr("cache").into_iter().chain(self.inferred_parts()).collect();
        let is_used = |argument: &&Argument| {
            exprs
                .iter()
                .flat_map(|expr| self.arguments_in(expr))
                .any(|(it, _)| it.name == argument.name)
        };
        self.arguments.iter().filter(is_used).collect()
    }

    /// Whether one of these options uses the argument.
    pub fn options_use(&self, options: &[&str], argument: &Argument) -> bool {
        let parts =
            self.options.key.iter().map(|part| &part.value).filter(|_| options.contains(&"key"));
        let make_error = match self.options.not_found() {
            Some(NotFound::Closures { make_it, .. }) if options.contains(&"not_found") => {
                Some(&**make_it)
            }
            _ => None,
        };
        let exprs = options.iter().filter_map(|option| self.options.expr(option));
        let exprs = exprs.chain(parts).chain(make_error);
        exprs.flat_map(|expr| self.arguments_in(expr)).any(|(used, _)| used.name == argument.name)
    }

    pub fn body_uses(&self, argument: &Argument) -> bool {
        let Some(body) = &self.function.body else { return false };
        argument.pattern.is_some()
            || tokens::find_variable(&body.statements, &argument.name).is_some()
    }

    /// Whether a generic parameter has no say in which entries a call uses: a lifetime, or a type
    /// that only skipped arguments use.
    pub fn is_incidental(&self, parameter: &GenericParam) -> bool {
        if let GenericParam::Lifetime(_) = parameter {
            return true;
        }
        let name = parameter_name(parameter);
        let mut for_handle = WITHOUT_ARGUMENTS.iter().chain(&["cache", "tenant"]);
        let names = |tokens: &dyn ToTokens| tokens::find_word(tokens, name).is_some();
        self.arguments.iter().any(|argument| names(&argument.ty))
            && !self
                .key_arguments()
                .chain(self.handle_arguments())
                .any(|argument| names(&argument.ty))
            && !self.options.key.iter().any(|part| names(&part.ty) || names(&part.value))
            && !for_handle.any(|option| names(&self.options.expr(option)))
            && !Target::patterns(self.options.reads().unwrap_or_default())
                .iter()
                .any(|it| names(&it.table))
            && !self.values_in_reads().iter().any(|(value, _)| names(value))
            && !names(self.success_type())
            && !self.function.body.as_ref().is_some_and(|body| names(&body.statements))
    }

    /// Whether the macro can see every generic parameter that is in scope.
    pub fn knows_all_parameters(&self) -> bool {
        // With a handle, a function without `self` compiles only outside an impl.
        matches!(self.place, Place::Impl { .. })
            || self.has_handle() && !self.has_self_type() && self.function.body.is_some()
    }

    /// Whether the tokens name `Self` or a generic parameter. Of an impl that the macro cannot see,
    /// it recognises those of one letter.
    pub fn names_parameter(&self, tokens: impl ToTokens) -> bool {
        let outer = match &self.place {
            Place::Impl { parameters, .. } => &parameters[..],
            Place::Unknown => &[],
        };
        let is_parameter = |name: &Ident| {
            let is_one_letter = || matches!(name.to_string().as_bytes(), [b'A'..=b'Z']);
            name == "Self"
                || types_and_constants(&self.function.sig.generics)
                    .chain(outer)
                    .any(|it| it == name)
                || !self.knows_all_parameters() && is_one_letter()
        };
        let is_named =
            |_: &[_], rest: &[_]| matches!(&rest[0], TokenTree::Ident(name) if is_parameter(name));
        tokens::find(tokens, &is_named).is_some()
    }

    /// The `T` of a return type that is written as `Result<T, E>`, or else the whole type.
    pub fn success_type(&self) -> &Type {
        if let Type::Path(ty) = crate::parse::ungroup(&self.returns)
            && let Some(last) = ty.path.segments.last().filter(|last| last.ident == "Result")
            && let syn::PathArguments::AngleBracketed(arguments) = &last.arguments
            && let [syn::GenericArgument::Type(success), _] =
                arguments.args.iter().collect::<Vec<_>>()[..]
        {
            return success;
        }
        &self.returns
    }
}
