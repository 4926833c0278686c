//! What the guard needs of a model.

use crate::{CallbackResult, Stream, Tensor, TensorMut};

/// A model that [`Communicator::begin_guarded`](crate::Communicator::begin_guarded) evaluates without disturbing its
/// training.
///
/// The guard calls [`enter`](Self::enter), checks that the ranks' parameters agree and gives every rank rank 0's
/// buffers. However the session ends, it puts the buffers back and calls [`leave`](Self::leave) once.
///
/// If a method fails or panics, the other ranks are told. The panic then goes on from the call that met it.
///
/// ```
/// use ddpeval::{Batch, CallbackResult, Communicator, Config, Model, TensorMut};
///
/// struct Centering {
///     running_mean: f32,
///     training: bool,
///     was_training: bool,
/// }
///
/// impl Model for Centering {
///     fn enter(&mut self) -> CallbackResult {
///         self.was_training = std::mem::replace(&mut self.training, false);
///         Ok(())
///     }
///
///     fn leave(&mut self) -> CallbackResult {
///         self.training = self.was_training;
///         Ok(())
///     }
///
///     fn buffers(&mut self) -> CallbackResult<Vec<(String, TensorMut<'_>)>> {
///         Ok(vec![("running_mean".into(), (&mut self.running_mean).into())])
///     }
/// }
///
/// let mut model = Centering { running_mean: 2.0, training: true, was_training: true };
/// let comm = Communicator::new()?;
/// let session = comm.begin_guarded(&Config::new("mse"), &mut model)?;
/// assert!(!session.model().training);
/// session.update(&Batch::new().prediction(&[5.0 - session.model().running_mean]).target(&[1.0]))?;
/// assert_eq!(session.finish()?.scalar("mse")?, 4.0);
/// assert!(model.training);
/// # Ok::<(), ddpeval::Error>(())
/// ```
pub trait Model {
    /// Saves each layer's mode and the random generators, then enters evaluation mode. On failure it undoes its own
    /// work, and [`leave`](Self::leave) is not called.
    fn enter(&mut self) -> CallbackResult;

    /// Restores what [`enter`](Self::enter) saved.
    fn leave(&mut self) -> CallbackResult;

    /// State that is not trained by gradients, such as running statistics, by name.
    ///
    /// It is called whenever the guard reads or writes them, so buffers in host memory may move during a session.
    /// Their order, names, types and shapes must stay.
    fn buffers(&mut self) -> CallbackResult<Vec<(String, TensorMut<'_>)>> {
        Ok(Vec::new())
    }

    /// The weights that must be equal on all ranks, by name.
    fn parameters(&self) -> CallbackResult<Vec<(String, Tensor<'_>)>> {
        Ok(Vec::new())
    }

    /// Lines to add to the result's warnings.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// The stream that orders access to buffers and parameters in CUDA memory.
    fn stream(&self) -> Stream {
        Stream::DEFAULT
    }

    /// Whether the ranks hold different parts, so that parameters are not compared nor buffers copied.
    fn sharded(&self) -> bool {
        false
    }

    /// Any number for the part that this rank holds, if the ranks hold different ones. Those that give the same number
    /// must agree in their parameters, and get the buffers of the lowest of them.
    fn model_shard(&self) -> Option<usize> {
        None
    }
}

/// The model of a session that has none.
impl Model for () {
    fn enter(&mut self) -> CallbackResult {
        Ok(())
    }

    fn leave(&mut self) -> CallbackResult {
        Ok(())
    }
}
