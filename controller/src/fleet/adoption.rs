//! Taking over live objects that Granary did not make, on an operator's word.

use granary_render::{ObjectId, Owner};
use tracing::info;

use super::Fleet;
use crate::{
    ledger::{self, Adoption},
    sink::Urgency,
};

impl Fleet {
    /// The objects that a definition wants and that something foreign is in the way of.
    pub fn adoptable(&self) -> Vec<(Owner, ObjectId)> {
        let mut waiting = Vec::from_iter(self.books.iter().flat_map(|(owner, book)| {
            ledger::entries(&book.ledger)
                .filter(|entry| self.sinks.is_foreign(entry))
                .map(|entry| (owner.clone(), entry.manifest.id.clone()))
        }));
        waiting.sort();
        waiting
    }

    pub fn adopt(&mut self, owner: &Owner, id: &ObjectId) {
        self.amend(owner, Urgency::Bulk, |ledger| {
            let entries = ledger.values_mut().flat_map(|account| &mut account.entries);
            entries.filter(|entry| entry.manifest.id == *id).for_each(|entry| entry.adoption = Adoption::Asked);
        });
        info!(%owner, "an operator asked to adopt {id}");
    }
}
