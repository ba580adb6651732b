//! What is wrong with a table or could be better, with the SQL that changes it.

use super::{Attribute, Comparable, Member};
use crate::problem::{Advice, Problem, ProblemKind};
use crate::settings::Table;

pub(super) fn no_publication(publication: &str, tables: &[Vec<Member<'_>>]) -> Problem {
    let can_be_published = |root: &&Member<'_>| matches!(root.relkind, "r" | "p") && root.is_logged;
    let roots = tables.iter().filter_map(|members| members.first().filter(can_be_published));
    let names = roots.map(|root| root.name).collect::<Vec<_>>().join(", ");
    let list = if names.is_empty() { names } else { format!(" FOR TABLE {names}") };
    let keys = give_identities(tables.iter().flatten());
    let message = format!(
        "there is no publication {publication}; run `{keys}CREATE PUBLICATION {publication}{list}`"
    );
    Problem::new(ProblemKind::Publication, message)
}

/// Updates and deletes fail on a published table that has no replica identity.
fn give_identities<'a>(members: impl IntoIterator<Item = &'a Member<'a>>) -> String {
    let lacks = |it: &&Member<'_>| it.has_rows() && !it.has_full_identity && it.identity.is_empty();
    members.into_iter().filter(lacks).map(|member| full_identity(member) + "; ").collect()
}

fn full_identity(member: &Member<'_>) -> String {
    format!("ALTER TABLE {} REPLICA IDENTITY FULL", member.name)
}

/// The first reason not to vouch for the table.
pub(super) fn problem(
    table: &Table,
    publication: &str,
    members: &[Member<'_>],
    attributes: &[Attribute<'_>],
) -> Option<Problem> {
    let name = table.name;
    if members.is_empty() {
        let message = format!(
            "there is no table `{name}` on the feed's `search_path`; create it, or correct \
             `#[table(name = \"..\")]`, which can have a schema"
        );
        return Some(Problem::new(ProblemKind::Table, message));
    }
    if let Some(why) = why_not_streamed(publication, members) {
        let message = format!("not all changes to `{name}` are streamed: {why}");
        return Some(Problem::new(ProblemKind::Table, message));
    }
    let missing = table.columns.iter().find(|it| Attribute::find(attributes, it.name).is_none())?;
    let known = attributes.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
    let message = format!(
        "`{name}` has no column `{}`; write `by(field = \"column\")` with one of: {known}",
        missing.name
    );
    Some(Problem::new(ProblemKind::Column, message))
}

fn why_not_streamed(publication: &str, members: &[Member<'_>]) -> Option<String> {
    for Member { name, relkind, is_logged, .. } in members {
        let what = match *relkind {
            "r" if !is_logged => {
                return Some(format!("{name} is unlogged; run `ALTER TABLE {name} SET LOGGED`"));
            }
            "r" | "p" => continue,
            "v" => "a view; name the tables under it in `reads`, and give the feed those",
            "m" => "a materialized view; take it off the feed, and invalidate it after a refresh",
            _ => "not an ordinary table; take it off the feed",
        };
        return Some(format!("{name} is {what}"));
    }
    if let Some(member) = members.iter().find(|member| member.has_rows() && !member.is_published) {
        // Adding the root adds all that is under it.
        let name = if members[0].is_published { member.name } else { members[0].name };
        let keys = give_identities(members);
        return Some(format!(
            "{name} is not published; run `{keys}ALTER PUBLICATION {publication} ADD TABLE {name}`"
        ));
    }
    let name = members.iter().find_map(|member| member.filtered)?;
    Some(format!(
        "the publication filters the rows of {name}; run `ALTER PUBLICATION {publication} \
         DROP TABLE {name}; ALTER PUBLICATION {publication} ADD TABLE {name}`"
    ))
}

pub(super) fn advice(
    table: &Table,
    members: &[Member<'_>],
    attributes: &[Attribute<'_>],
    columns: &[Comparable],
) -> Vec<Advice> {
    let name = table.name;
    let unnamed = table.columns.iter().filter_map(|column| {
        let why = Attribute::find(attributes, column.name)?.why_unnamed()?;
        Some(format!("a write to `{name}` reaches the reads of every `{}`: {why}", column.name))
    });
    let mut messages: Vec<_> = unnamed.collect();

    let lack_old = columns.iter().filter(|it| !it.is_in_identity).map(|it| it.column);
    let (fixed, changing): (Vec<_>, Vec<_>) = lack_old.partition(|column| column.is_fixed);
    let narrow = members.iter().filter(|member| member.has_rows() && !member.has_full_identity);
    let widen = narrow.map(full_identity).collect::<Vec<_>>().join("; ");
    let [fixed, changing] = [fixed, changing]
        .map(|columns| columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", "));
    if !changing.is_empty() {
        messages.push(format!(
            "an update or delete in `{name}` reaches the reads of every `{changing}`, as old \
             values are not streamed; run `{widen}`, or list what never changes in `fixed(..)`"
        ));
    } else if !fixed.is_empty() {
        messages.push(format!(
            "a delete in `{name}` reaches the reads of every `{fixed}`, as old values are not \
             streamed; if deletes are common, run `{widen}`"
        ));
    }
    messages.into_iter().map(|message| Advice { table: name, message }).collect()
}
