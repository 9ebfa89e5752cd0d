//! What a container asks for and is limited to.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::model::non_empty;
use crate::quantity::Amount;
use crate::reader::Field;
use crate::syntax::RESOURCE_NAME;

const HUGE_PAGES: &str = "hugepages-";

type Amounts = BTreeMap<String, Amount>;

pub(crate) fn resources(field: Field<'_>) -> Option<ResourceRequirements> {
    field.table(|table| {
        let requests = table.get("requests|request").map(amounts).unwrap_or_default();
        let limits = table.get("limits|limit").map(amounts).unwrap_or_default();
        for (name, request) in &requests {
            let limit = limits.get(name).map(|limit| limit.thousandths);
            if (is_device(name) || is_huge_pages(name)) && limit != Some(request.thousandths) {
                field.refuse(format_args!("`{name}` cannot be overcommitted; give it a limit equal to its request"));
            } else if limit.is_some_and(|limit| limit < request.thousandths) {
                field.refuse(format_args!("the request for `{name}` is above its limit; lower it or raise the limit"));
            }
        }
        let names = || requests.keys().chain(limits.keys());
        if names().any(|name| is_huge_pages(name)) && !names().any(|name| name == "cpu" || name == "memory") {
            field.refuse("huge pages need `cpu` or `memory` beside them");
        }
        Some(ResourceRequirements { requests: quantities(requests), limits: quantities(limits), claims: None })
    })
}

fn amounts(field: Field<'_>) -> Amounts {
    let entries = field.entries(|name, field| {
        let name = if name == "mem" { "memory" } else { name };
        let known = field.check(name, &RESOURCE_NAME);
        let amount = Amount::parse(field.text()?);
        match amount {
            None => field.refuse("must be a quantity such as 2, 0.5, 250m, 64M or 1Gi"),
            Some(amount) if is_device(name) && !amount.is_whole() => field.refuse("must be a whole number"),
            Some(amount) if is_huge_pages(name) && !is_whole_pages(name, amount) => {
                field.refuse("must be a whole number of pages of the size in its name, as in `hugepages-2Mi: 4Mi`");
            }
            Some(_) => {}
        }
        known.then(|| name.to_owned()).zip(amount)
    });
    entries.into_iter().collect()
}

fn quantities(amounts: Amounts) -> Option<BTreeMap<String, Quantity>> {
    non_empty(amounts.into_iter().map(|(name, amount)| (name, Quantity(amount.to_string()))).collect())
}

fn is_device(name: &str) -> bool {
    name.contains('/')
}

fn is_huge_pages(name: &str) -> bool {
    name.starts_with(HUGE_PAGES)
}

fn is_whole_pages(name: &str, amount: Amount) -> bool {
    let page = name.strip_prefix(HUGE_PAGES).and_then(Amount::parse);
    page.is_some_and(|page| page.is_whole() && amount.thousandths.checked_rem(page.thousandths) == Some(0))
}
