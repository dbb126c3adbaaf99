//! The columns of a table, as SQL names them.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::name_index::NameIndex;
use crate::scope::Named;

/// A list that is cheap to clone and to search.
#[derive(Clone, Debug, Default)]
pub struct Columns(Rc<(Vec<Named>, NameIndex)>);

impl Columns {
    /// Those called `name`, and perhaps others.
    pub fn candidates(&self, name: &str) -> &[Named] {
        let (list, index) = &*self.0;
        &list[index.candidates(list.iter().map(|column| column.name.as_deref()), name)]
    }
}

impl Deref for Columns {
    type Target = Vec<Named>;

    fn deref(&self) -> &Vec<Named> {
        &self.0.0
    }
}

impl DerefMut for Columns {
    fn deref_mut(&mut self) -> &mut Vec<Named> {
        let (list, index) = Rc::make_mut(&mut self.0);
        *index = NameIndex::default();
        list
    }
}

impl From<Vec<Named>> for Columns {
    fn from(list: Vec<Named>) -> Self {
        Self(Rc::new((list, NameIndex::default())))
    }
}

impl FromIterator<Named> for Columns {
    fn from_iter<I: IntoIterator<Item = Named>>(columns: I) -> Self {
        Vec::from_iter(columns).into()
    }
}

impl IntoIterator for Columns {
    type Item = Named;
    type IntoIter = std::vec::IntoIter<Named>;

    fn into_iter(self) -> Self::IntoIter {
        Rc::unwrap_or_clone(self.0).0.into_iter()
    }
}
