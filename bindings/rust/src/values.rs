//! What the function of a custom metric gives.

use std::any::Any;

use crate::error::check;
use crate::view::View;
use crate::{Element, Result, Tensor, sys, text};

/// What the function of a [`CustomMetric`](crate::CustomMetric) gives. It may return anything that converts to this:
///
/// | | |
/// |---|---|
/// | a number | `0.5` |
/// | one axis | `vec![0.5, 2.0]` |
/// | two axes, such as K values for each sample | `vec![[0.5, 2.0], [1.0, 4.0]]` |
/// | any shape | [`Values::new`], or with the `ndarray` feature an owned array |
/// | CUDA memory, for a batch | a [`Tensor::from_raw`] that lasts until the update returns |
/// | named parts, of which `""` is the metric's own value | `[("min", 0.5), ("max", 2.0)]`, or pairs collected |
#[derive(Debug)]
pub struct Values(Vec<Part>);

#[derive(Debug)]
struct Part {
    name: String,
    view: View,
    /// What `view` points into.
    _owner: Box<dyn Any + Send>,
}

impl Values {
    /// All of `data`, in row-major order.
    pub fn new<T: Element>(data: Vec<T>, shape: &[usize]) -> Result<Self> {
        Ok(Self::owning(Tensor::new(&data, shape)?.view, data))
    }

    /// Moving `owner` must not move the elements.
    pub(crate) fn owning(view: View, owner: impl Any + Send) -> Self {
        Self(vec![Part { name: String::new(), view, _owner: Box::new(owner) }])
    }

    /// # Safety
    ///
    /// `output` is that of the callback in progress.
    pub(crate) unsafe fn add_to(&self, output: *mut sys::ddpeval_output) -> Result<()> {
        self.0.iter().try_for_each(|part| {
            let (name, tensor) = (text::to_c(&part.name), part.view.to_c());
            // SAFETY: the caller's promise. What we own is on the host, and so copied at once.
            check(|error| unsafe { sys::ddpeval_output_add(output, name.as_ptr(), &tensor, error) })
        })
    }
}

impl<T: Element> From<T> for Values {
    fn from(number: T) -> Self {
        let data = vec![number];
        Self::owning(View { shape: Vec::new(), ..Tensor::from(&data).view }, data)
    }
}

impl<T: Element> From<Vec<T>> for Values {
    fn from(data: Vec<T>) -> Self {
        Self::owning(Tensor::from(&data).view, data)
    }
}

impl<T: Element, const K: usize> From<Vec<[T; K]>> for Values {
    fn from(rows: Vec<[T; K]>) -> Self {
        Self::owning(View { shape: vec![rows.len(), K], ..Tensor::from(rows.as_flattened()).view }, rows)
    }
}

impl From<Tensor<'static>> for Values {
    fn from(tensor: Tensor<'static>) -> Self {
        Self::owning(tensor.view, ())
    }
}

impl<N: AsRef<str>, V: Into<Values>> FromIterator<(N, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(named: I) -> Self {
        let mut parts = Vec::new();
        for (name, values) in named {
            for part in values.into().0 {
                let dot = if name.as_ref().is_empty() || part.name.is_empty() { "" } else { "." };
                parts.push(Part { name: [name.as_ref(), dot, &part.name].concat(), ..part });
            }
        }
        Self(parts)
    }
}

impl<N: AsRef<str>, V: Into<Values>, const COUNT: usize> From<[(N, V); COUNT]> for Values {
    fn from(named: [(N, V); COUNT]) -> Self {
        named.into_iter().collect()
    }
}
