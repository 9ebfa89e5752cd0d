//! Sets minijinja up as Salt sets up Jinja2.

use std::sync::Arc;

use minijinja::{AutoEscape, Environment, Error, UndefinedBehavior, Value};

use super::error::invalid;
use super::roots::{self, Roots};
use super::salt::Salt;
use super::{Scope, data, dialect, dump, filters, limits, methods};

pub fn render(roots: Arc<Roots>, name: &str, text: &str, scope: &Scope) -> Result<String, Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    // This is what makes an error name the undefined expression.
    environment.set_debug(true);
    environment.set_fuel(Some(limits::FUEL));
    environment.set_formatter(|out, _, value| Ok(out.write_str(&dump::text(value))?));
    environment.set_unknown_method_callback(methods::call);
    environment.set_path_join_callback(|path, parent| roots::join(path, parent).into());
    environment.set_loader(move |path| {
        let text = roots.read(path).map_err(|message| invalid(format!("{path}: {message}")))?;
        Ok(text.map(|text| dialect::translate(&text)))
    });
    filters::register(&mut environment);
    add_variables(&mut environment, name, scope)?;
    environment.add_template_owned(name.to_owned(), dialect::translate(text))?;
    let mut output = environment.get_template(name)?.render(())?;
    // Jinja drops each template's last line feed, and Salt puts back only the outermost one's.
    if text.ends_with('\n') {
        output.push('\n');
    }
    Ok(output)
}

fn add_variables(environment: &mut Environment<'_>, name: &str, scope: &Scope) -> Result<(), Error> {
    let tree = |tree: &crate::Value| match tree {
        crate::Value::Null => data::dict([]),
        tree => data::import(tree),
    };
    let (pillar, grains) = (tree(&scope.pillar)?, tree(&scope.grains)?);
    environment.add_global("salt", Salt::object(pillar.clone(), grains.clone(), scope.mine.clone()));
    environment.add_global("pillar", pillar);
    environment.add_global("grains", grains);
    environment.add_global("saltenv", "base");
    environment.add_global("tplfile", Value::from(name));
    environment.add_global("tpldir", Value::from(roots::folder(name)));
    for (key, value) in &scope.variables {
        environment.add_global(key.to_string(), data::import(value)?);
    }
    Ok(())
}
