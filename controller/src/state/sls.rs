//! SLS files: rendered, parsed and cut into declarations.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use granary_pillar::{
    Map, Value,
    jinja::{Scope, Templates},
    yaml,
};
use granary_runtime::watch::read_finished;

pub const REQUISITES: [&str; 4] = ["require", "require_in", "watch", "watch_in"];

/// Where `salt://` files come from, and what their templates see.
pub struct Sources {
    pub templates: Templates,
    pub roots: Vec<PathBuf>,
    pub scope: Scope,
}

/// One ID of an SLS file, whichever way its arguments were laid out.
pub struct Declaration {
    pub id: String,
    pub file: String,
    /// The file's name in an `include`.
    pub sls: String,
    pub call: Result<Call, String>,
}

pub struct Call {
    pub function: String,
    pub arguments: Map,
}

/// The declarations of a file, after those of the files that it includes.
pub fn read(file: &Path, sources: &Sources) -> anyhow::Result<Vec<Declaration>> {
    let shown = file.display().to_string();
    let text = read_finished(file, yaml::MAX_BYTES).with_context(|| shown.clone())?;
    let real = file.canonicalize().with_context(|| shown.clone())?;
    let below_root = sources.roots.iter().find_map(|root| real.strip_prefix(root.canonicalize().ok()?).ok());
    let path = below_root.map_or(real.file_name().unwrap_or_default(), Path::as_os_str).to_string_lossy();

    let mut reader = Reader { sources, seen: HashSet::new(), declarations: Vec::new() };
    reader.add(&shown, &path, &text)?;
    let mut files = HashMap::new();
    for Declaration { id, file, .. } in &reader.declarations {
        if let Some(other) = files.insert(id, file) {
            bail!("{file}: `{id}` is also declared in {other}: give one of them another ID");
        }
    }
    Ok(reader.declarations)
}

struct Reader<'a> {
    sources: &'a Sources,
    seen: HashSet<String>,
    declarations: Vec<Declaration>,
}

impl Reader<'_> {
    /// `path` is where the file is below its root.
    fn add(&mut self, file: &str, path: &str, text: &str) -> anyhow::Result<()> {
        let sls = path.trim_end_matches(".sls").trim_end_matches("/init").replace('/', ".");
        if !self.seen.insert(sls.clone()) {
            return Ok(());
        }
        let folder = path.rsplit_once('/').unwrap_or_default().0;
        let mut states = match yaml::parse(&self.render(file, &sls, folder, text)?) {
            Ok(Value::Null) => Map::new(),
            Ok(Value::Map(states)) => *states,
            Ok(other) => bail!("{file}: expected a map from IDs to states, found {}", other.kind_name()),
            Err(error) => bail!("{file}, once rendered: {error}"),
        };
        for key in ["extend", "exclude"] {
            ensure!(!states.contains_key(key), "{file}: `{key}` is not supported: edit the states themselves");
        }
        if let Some(included) = states.shift_remove("include") {
            let expected = || format!("{file}: `include` takes a list of names such as `shop.database`");
            for name in included.as_list().with_context(expected)? {
                self.include(name.as_text().with_context(expected)?, folder).with_context(|| file.to_owned())?;
            }
        }
        self.declarations.extend(states.into_iter().map(|(id, body)| Declaration {
            id: id.into(),
            file: file.to_owned(),
            sls: sls.clone(),
            call: call(body).map_err(|fault| fault.to_string()),
        }));
        Ok(())
    }

    fn render(&self, file: &str, sls: &str, folder: &str, text: &str) -> anyhow::Result<String> {
        let first_line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
        match first_line.strip_prefix("#!").map(|renderers| renderers.replace(' ', "")).as_deref() {
            None | Some("jinja|yaml") => {}
            Some("yaml") => return Ok(text.to_owned()),
            Some(other) => bail!("{file}: line 1: the renderer `{other}` is not supported: use `jinja|yaml`"),
        }
        let mut scope = self.sources.scope.clone();
        let tpldir = if folder.is_empty() { "." } else { folder };
        let variables = [("sls", sls), ("slspath", folder), ("tpldir", tpldir), ("saltenv", "base")];
        scope.variables.extend(variables.map(|(name, text)| (name.into(), text.into())));
        Ok(self.sources.templates.render_text(file, text, &scope)?)
    }

    /// One leading dot means the including file's folder, and each further one the folder above.
    fn include(&mut self, name: &str, folder: &str) -> anyhow::Result<()> {
        let rest = name.trim_start_matches('.');
        let mut steps: Vec<&str> = folder.split('/').filter(|step| !step.is_empty()).collect();
        let kept = match name.len() - rest.len() {
            0 => Some(0),
            dots => steps.len().checked_sub(dots - 1),
        };
        steps.truncate(kept.with_context(|| format!("cannot include `{name}`: it is above the file roots"))?);
        steps.extend(rest.split('.'));
        let stem = steps.join("/");
        let read = |path: String| self.sources.templates.read(&format!("salt://{path}")).map(|text| (path, text));
        let found = read(format!("{stem}.sls")).or_else(|error| read(format!("{stem}/init.sls")).map_err(|_| error));
        let (path, text) = found.with_context(|| format!("cannot include `{name}`"))?;
        self.add(&format!("salt://{path}"), &path, &text)
    }
}

fn call(body: Value) -> anyhow::Result<Call> {
    let entries = match body {
        Value::Text(function) => Map::from([(function, Value::Null)]),
        Value::Map(entries) => *entries,
        other => bail!("expected a function such as `kubernetes.namespace_present`, found {}", other.kind_name()),
    };
    let (mut functions, mut arguments) = (Vec::new(), Vec::new());
    for (key, value) in entries {
        if REQUISITES.contains(&key.as_str()) {
            arguments.push((key, value));
            continue;
        }
        let items = match value {
            Value::List(items) => items,
            Value::Null => Vec::new(),
            other => vec![other],
        };
        let mut function = key.to_string();
        for item in items {
            match item {
                Value::Map(more) => arguments.extend(*more),
                Value::Text(name) if !function.contains('.') => function = format!("{key}.{name}"),
                other => bail!("`{key}` takes a list of `- argument: value`, but has {}", other.kind_name()),
            }
        }
        ensure!(
            function.starts_with("kubernetes."),
            "`{function}` is not supported: only `kubernetes.*` states are, so leave this one to Salt"
        );
        functions.push(function);
    }
    let Ok([function]) = <[String; 1]>::try_from(functions) else { bail!("give each ID exactly one function") };
    let mut call = Call { function, arguments: Map::new() };
    for (name, value) in arguments {
        match call.arguments.get_mut(&name) {
            None => drop(call.arguments.insert(name, value)),
            Some(Value::List(known)) if value.as_list().is_some() => {
                known.extend_from_slice(value.as_list().unwrap_or_default());
            }
            Some(_) => bail!("`{name}` is given twice: remove one"),
        }
    }
    Ok(call)
}
