//! The state functions: from arguments to tasks.

use anyhow::{Context, anyhow, bail, ensure};
use granary_pillar::{Map, Value, yaml};

use super::{
    Action, State, Target, Task,
    labels::Edit,
    manifest,
    sls::{Call, Declaration, REQUISITES, Sources},
    upgrade,
};

/// The kinds that have functions of their own, and the arguments that give their content.
const KINDS: [(&str, &str, &[&str]); 6] = [
    ("Deployment", "apps/v1", &["metadata", "spec"]),
    ("Service", "v1", &["metadata", "spec"]),
    ("Pod", "v1", &["metadata", "spec"]),
    ("Secret", "v1", &["data"]),
    ("ConfigMap", "v1", &["data"]),
    ("Namespace", "v1", &[]),
];
const MANIFEST_PARTS: [&str; 7] = ["manifest", "api_version", "apiVersion", "kind", "metadata", "spec", "data"];

pub fn state(Declaration { id, file, call, .. }: &Declaration, sources: &Sources) -> State {
    let state = State { id: id.clone(), name: id.clone(), file: file.clone(), ..State::default() };
    let Call { function, arguments } = match call {
        Ok(call) => call,
        Err(fault) => return State { fault: Some(fault.clone()), ..state },
    };
    let name = arguments.get("name").and_then(Value::as_text).unwrap_or(id);
    let mut reader = Reader { name, arguments, sources, warnings: Vec::new() };
    let (tasks, fault) = match reader.tasks(function) {
        Ok(tasks) => (tasks, None),
        Err(fault) => (Vec::new(), Some(format!("{fault:#}"))),
    };
    State { name: name.to_owned(), function: function.clone(), tasks, fault, warnings: reader.warnings, ..state }
}

struct Reader<'a> {
    name: &'a str,
    arguments: &'a Map,
    sources: &'a Sources,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    fn tasks(&mut self, function: &str) -> anyhow::Result<Vec<Task>> {
        self.text("name")?;
        let name = self.name.to_owned();
        let unknown = || {
            anyhow!(
                "there is no function `{function}`: use deployment, service, pod, secret, configmap, namespace, \
                 node_label or manifest, followed by _present or _absent"
            )
        };
        let (subject, is_present) = match function.trim_start_matches("kubernetes.").rsplit_once('_') {
            Some((subject, "present")) => (subject, true),
            Some((subject, "absent")) => (subject, false),
            _ => return Err(unknown()),
        };
        let task = match (subject, is_present) {
            ("manifest", _) => return self.manifests(is_present),
            ("node_label", true) => {
                let value = self.arguments.get("value").and_then(Value::as_text);
                self.label(Edit::Set(name, value.context("`value` is required, as text")?.to_owned()), &["value"])?
            }
            ("node_label", false) => self.label(Edit::Remove(name), &[])?,
            ("node_label_folder", false) => self.label(Edit::RemoveFolder(name), &[])?,
            _ => {
                let found = KINDS.into_iter().find(|(kind, ..)| kind.to_lowercase() == subject);
                let (kind, api_version, content) = found.ok_or_else(unknown)?;
                self.object(kind, api_version, content, is_present)?
            }
        };
        Ok(vec![task])
    }

    fn label(&self, edit: Edit, more: &[&str]) -> anyhow::Result<Task> {
        self.allow(&[&["node"], more])?;
        let node = self.text("node")?.context("`node` is required")?;
        task("v1", "Node", None, node, Action::Label(edit))
    }

    fn object(&mut self, kind: &str, api_version: &str, content: &[&str], is_present: bool) -> anyhow::Result<Task> {
        let mut object = Map::new();
        if content.is_empty() {
            self.allow(&[])?;
        } else if is_present {
            self.allow(&[&["namespace", "source", "template"], content])?;
            object = match self.source(content)? {
                Some(documents) => only_object(documents, kind, content)?,
                None => self.given(content).collect(),
            };
        } else {
            self.allow(&[&["namespace"]])?;
        }
        if kind == "Secret" && !object.contains_key("kind") {
            let plain = object.shift_remove("data");
            object.extend(plain.map(|data| ("stringData".into(), data)));
        }
        object.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
        let mut task = self.manifest(&object, Some(self.name), is_present)?;
        task.action = match task.action {
            Action::Present(object) if content.is_empty() => Action::Exists(object),
            Action::Present(object) => Action::Present(upgrade::from_python_client(object)),
            other => other,
        };
        Ok(task)
    }

    fn manifests(&mut self, is_present: bool) -> anyhow::Result<Vec<Task>> {
        self.allow(&[&["namespace", "source", "template"], &MANIFEST_PARTS])?;
        let documents = self.source(&MANIFEST_PARTS)?.unwrap_or_else(|| {
            let mut object = self.arguments.get("manifest").cloned().unwrap_or_default();
            let parts = self.given(&MANIFEST_PARTS[1..]);
            object.merge(parts.map(|(key, part)| (key.replace("_v", "V").into(), part)).collect::<Map>().into());
            vec![object]
        });
        let name = self.text("name")?;
        ensure!(!documents.is_empty(), "the source is empty");
        ensure!(documents.len() == 1 || name.is_none(), "the source has several objects, so remove `name`");
        let task = |document: &Value| {
            let object =
                document.as_map().with_context(|| format!("expected an object, found {}", document.kind_name()))?;
            self.manifest(object, name, is_present)
        };
        documents.iter().map(task).collect()
    }

    fn manifest(&mut self, object: &Map, name: Option<&str>, is_present: bool) -> anyhow::Result<Task> {
        let mut object = manifest::to_json(object, &mut self.warnings)?;
        upgrade::to_current_version(&mut object);
        let text = |pointer| object.pointer(pointer).and_then(|value| value.as_str()).map(str::to_owned);
        let namespace = match (self.text("namespace")?, text("/metadata/namespace")) {
            (Some(given), Some(own)) if given != own => {
                bail!("`namespace` is {given}, but `metadata.namespace` is {own}: remove one")
            }
            (given, own) => given.map(str::to_owned).or(own).unwrap_or_else(|| "default".to_owned()),
        };
        let name = name.map(str::to_owned).or(text("/metadata/name")).unwrap_or_else(|| self.name.to_owned());
        let [api_version, kind] = ["/apiVersion", "/kind"].map(|pointer| text(pointer).unwrap_or_default());
        object["metadata"]["name"] = name.as_str().into();
        task(
            &api_version,
            &kind,
            Some(namespace),
            &name,
            if is_present { Action::Present(object) } else { Action::Absent },
        )
    }

    /// The documents of the `source` file, if there is one. It takes the place of the `content` arguments.
    fn source(&self, content: &[&str]) -> anyhow::Result<Option<Vec<Value>>> {
        let Some(path) = self.text("source")? else { return Ok(None) };
        ensure!(
            self.given(content).next().is_none(),
            "'source' cannot be used in combination with '{}'",
            content.join("' or '")
        );
        let Sources { templates, scope, .. } = self.sources;
        let text = match self.text("template")? {
            None => templates.read(path)?,
            Some("jinja") => templates.render(path, scope)?,
            Some(other) => bail!("the template engine `{other}` is not supported: use `jinja`"),
        };
        Ok(Some(documents(&text).with_context(|| path.to_owned())?))
    }

    /// Those of some arguments that are there and not empty.
    fn given(&self, names: &[&str]) -> impl Iterator<Item = <Map as IntoIterator>::Item> {
        let is_empty = |value: &Value| value.as_text() == Some("") || value.as_map().is_some_and(Map::is_empty);
        let given =
            self.arguments.iter().filter(move |(name, value)| names.contains(&name.as_str()) && !is_empty(value));
        given.map(|(name, value)| (name.clone(), value.clone()))
    }

    fn text(&self, name: &str) -> anyhow::Result<Option<&'a str>> {
        let Some(value) = self.arguments.get(name) else { return Ok(None) };
        let text = value.as_text().with_context(|| format!("`{name}` must be text, not {}", value.kind_name()))?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// An ignored `onlyif` or `kubeconfig` would change what runs, or where.
    fn allow(&self, names: &[&[&str]]) -> anyhow::Result<()> {
        let known = [&["name"][..], &names.concat(), &REQUISITES].concat();
        match self.arguments.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => bail!("the argument `{name}` is not supported: use {}", known.join(", ")),
            None => Ok(()),
        }
    }
}

fn task(api_version: &str, kind: &str, namespace: Option<String>, name: &str, action: Action) -> anyhow::Result<Task> {
    // These become steps of a URL. The API server checks the rest.
    for step in api_version.splitn(2, '/').chain(namespace.as_deref()).chain([name]) {
        let is_plain = step.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:@".contains(&byte));
        ensure!(
            is_plain && !matches!(step, "" | "." | ".."),
            "`{step}` is not a valid name: use letters, digits, `-` and `.`"
        );
    }
    let target = Target::new(api_version, kind, namespace, name);
    Ok(Task { target, action, address: None, api_version: api_version.to_owned() })
}

/// The source of a Secret or a ConfigMap is its plain data, unless it is a whole manifest.
fn only_object(documents: Vec<Value>, kind: &str, content: &[&str]) -> anyhow::Result<Map> {
    match <[Value; 1]>::try_from(documents) {
        Ok([Value::Map(object)]) if object.get("kind").and_then(Value::as_text) == Some(kind) => Ok(*object),
        Ok([data]) if content == ["data"] => Ok(Map::from([("data".into(), data)])),
        _ => bail!("the source file should define only a {kind} object: use `manifest_present` for anything else"),
    }
}

/// In YAML, `---` at the start of a line always begins a document.
fn documents(text: &str) -> Result<Vec<Value>, yaml::Error> {
    let marks = text.match_indices("\n---").map(|(at, _)| at + 1);
    let ends = marks.filter(|at| text[at + 3..].chars().next().is_none_or(char::is_whitespace)).chain([text.len()]);
    let (mut start, mut documents) = (0, Vec::new());
    for end in ends {
        let document = &text[start..end];
        // Parsed again below as many empty lines, so that the error counts lines from the top of the file.
        let in_place = |_| yaml::parse(&("\n".repeat(text[..start].lines().count()) + document));
        documents.extend(Some(yaml::parse(document).or_else(in_place)?).filter(|document| *document != Value::Null));
        start = end;
    }
    Ok(documents)
}
