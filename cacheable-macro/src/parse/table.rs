//! A struct under `#[derive(Table)]`.

use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Error, Generics, Ident, ItemStruct, LitStr, Path, Result, Token, Type};

use super::options::list;

/// A pattern has a bit for each.
const MOST_COLUMNS: usize = 32;

const EXAMPLE: &str = r#"`#[table(name = "posts", by(id, author = "author_id"))]`"#;

pub struct Table {
    pub ident: Ident,
    pub generics: Generics,
    pub name: LitStr,
    pub columns: Vec<Column>,
    pub runtime: Option<Path>,
}

pub struct Column {
    pub field: Ident,
    pub ty: Type,
    /// In the database.
    pub name: String,
    pub is_fixed: bool,
}

#[derive(Default)]
struct Written {
    name: Option<LitStr>,
    by: Vec<(Ident, Option<LitStr>)>,
    fixed: Vec<Ident>,
    runtime: Option<Path>,
}

impl Written {
    fn add(&mut self, attribute: &Attribute) -> Result<()> {
        let column = |input: ParseStream| {
            let field = input.call(Ident::parse_any)?;
            Ok((field, input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?))
        };
        attribute.parse_nested_meta(|option| {
            match &*option.path.require_ident()?.to_string() {
                "name" => self.name = Some(option.value()?.parse()?),
                "by" => self.by.extend(list(option.input, column)?),
                "fixed" => self.fixed.extend(list(option.input, Ident::parse_any)?),
                "crate" => self.runtime = Some(option.value()?.parse()?),
                _ => {
                    return Err(option
                        .error("the options of a table are `name`, `by`, `fixed` and `crate`"));
                }
            }
            Ok(())
        })
    }
}

impl Table {
    pub fn new(item: ItemStruct) -> Result<Self> {
        let mut written = Written::default();
        item.attrs
            .iter()
            .filter(|it| it.path().is_ident("table"))
            .try_for_each(|it| written.add(it))?;
        let Some(name) = written.name.filter(|name| !name.value().is_empty()) else {
            return Err(Error::new(
                item.ident.span(),
                format!("say which table this is, like {EXAMPLE}"),
            ));
        };
        let mut columns: Vec<Column> = Vec::new();
        for (field, renamed) in written.by {
            let refuse = |message: String| Err(Error::new(field.span(), message));
            let Some(declared) = item.fields.iter().find(|it| it.ident.as_ref() == Some(&field))
            else {
                return refuse(format!(
                    r#"`{}` has no field `{field}`; name a field, and give its column with `field = "{field}"`"#,
                    item.ident
                ));
            };
            let name = renamed.map_or_else(|| field.unraw().to_string(), |name| name.value());
            if columns.iter().any(|it| it.field == field || it.name.eq_ignore_ascii_case(&name)) {
                return refuse(format!("the column `{name}` is given twice; keep one"));
            }
            if columns.len() == MOST_COLUMNS {
                return refuse(format!(
                    "a table is looked up by at most {MOST_COLUMNS} columns; leave some out, which is safe"
                ));
            }
            columns.push(Column {
                is_fixed: written.fixed.contains(&field),
                ty: declared.ty.clone(),
                field,
                name,
            });
        }
        match written.fixed.iter().find(|fixed| columns.iter().all(|it| it.field != **fixed)) {
            Some(fixed) => Err(Error::new(
                fixed.span(),
                format!("`{fixed}` is not among the columns in `by(..)`; add it there"),
            )),
            None => Ok(Self {
                ident: item.ident,
                generics: item.generics,
                name,
                columns,
                runtime: written.runtime,
            }),
        }
    }
}
