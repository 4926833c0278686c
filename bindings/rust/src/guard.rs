//! Presents a `Model` to the library.
//!
//! `Model::enter` needs the model exclusively, which it cannot have while the parameters are lent to `ddpeval_begin`.
//! So it runs first, and the library's callback only reports how it went.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use crate::callback::Panics;
use crate::error::report;
use crate::mirror::{Direction, Mirror};
use crate::{Batch, Error, Model, Result, Status, sys, text};

/// A callback's outcome, as the library takes it.
type Outcome = std::result::Result<(), String>;
type Leave<'a> = &'a mut dyn FnMut() -> Outcome;

/// The context of the model's callbacks. It does not point at the model, which a forgotten session would outlive.
#[derive(Default)]
struct Callbacks {
    refusal: OnceLock<String>,
    /// A `Leave` on the stack of `Guard::end`, or null outside it.
    leave: AtomicPtr<c_void>,
}

pub(crate) struct Guard<'a, M: Model + ?Sized> {
    pub model: &'a mut M,
    panics: Panics,
    callbacks: Arc<Callbacks>,
    mirror: Mirror,
    entered: bool,
}

impl<'a, M: Model + ?Sized> Guard<'a, M> {
    /// A failure is kept for `describe` to pass on, so that this rank still takes part in the collective call.
    pub fn enter(model: &'a mut M) -> Self {
        let (panics, mut entered) = (Panics::default(), false);
        let callbacks = Arc::new(Callbacks::default());
        let mirror = panics.catch(|| {
            model.enter()?;
            entered = true;
            Mirror::of(model)
        });
        let mirror = mirror.unwrap_or_else(|refusal| {
            callbacks.refusal.get_or_init(|| refusal);
            Mirror::default()
        });
        Self { model, panics, callbacks, mirror, entered }
    }

    /// Lends `begin` the model as the library takes it. The context and the buffers live as long as the guard.
    pub fn describe<T>(&self, begin: impl FnOnce(&sys::ddpeval_model) -> T) -> T {
        let model = &*self.model;
        let facts = self.callbacks.refusal.get().cloned().map_or(Ok(()), Err).and_then(|()| {
            self.panics.catch(|| {
                let parameters: Batch = model.parameters()?.into_iter().collect();
                Ok((parameters, model.warnings().join("\n"), model.stream(), model.sharded(), model.model_shard()))
            })
        });
        let (parameters, warnings, stream, sharded, shard) = facts.unwrap_or_else(|refusal| {
            self.callbacks.refusal.get_or_init(|| refusal);
            Default::default()
        });
        let (buffers, named_parameters, warnings) = (self.mirror.to_c(), parameters.to_c(), text::to_c(&warnings));
        begin(&sys::ddpeval_model {
            size: size_of::<sys::ddpeval_model>(),
            enter: Some(report_enter),
            leave: Some(call_leave),
            context: Arc::as_ptr(&self.callbacks).cast_mut().cast(),
            buffers: buffers.as_ptr(),
            buffer_count: buffers.len(),
            parameters: named_parameters.as_ptr(),
            parameter_count: named_parameters.len(),
            warnings: warnings.as_ptr(),
            stream: stream.as_raw(),
            flags: match shard {
                Some(_) => sys::DDPEVAL_MODEL_USE_SHARD,
                None if sharded => sys::DDPEVAL_MODEL_SHARDED,
                None => 0,
            },
            shard: shard.unwrap_or(0) as i64,
        })
    }

    /// Hands the model the buffers that the library has written.
    pub fn load_buffers(&mut self) -> Result<()> {
        self.transfer(Direction::ToModel).map_err(|message| Error::local(Status::CALLBACK_FAILED, message))
    }

    /// Makes the call that ends the session, in which the library restores the buffers and has the model leave.
    pub fn end<T>(&mut self, call: impl FnOnce() -> T) -> T {
        // The library warns of buffers that changed. One that cannot be read cannot be restored either, and fails then.
        let _ = self.transfer(Direction::FromModel);
        let callbacks = Arc::clone(&self.callbacks);
        let mut leave: Leave = &mut || self.transfer(Direction::ToModel).and(self.leave());
        callbacks.leave.store((&raw mut leave).cast(), Ordering::Relaxed);
        let outcome = call();
        callbacks.leave.store(ptr::null_mut(), Ordering::Relaxed);
        outcome
    }

    /// Does nothing unless the model has entered and not left.
    fn leave(&mut self) -> Outcome {
        if std::mem::take(&mut self.entered) { self.panics.catch(|| self.model.leave()) } else { Ok(()) }
    }

    fn transfer(&mut self, direction: Direction) -> Outcome {
        self.panics.catch(|| self.mirror.transfer(self.model, direction))
    }
}

/// The model leaves here if the session never began, and its panics go on from here.
impl<M: Model + ?Sized> Drop for Guard<'_, M> {
    fn drop(&mut self) {
        // The caller gets the failure that came first.
        let _ = self.leave();
        self.panics.resume();
    }
}

unsafe extern "C" fn report_enter(context: *mut c_void, error: *mut sys::ddpeval_error) -> i32 {
    // SAFETY: the library passes the context back, with an error to fill in.
    unsafe { report((*context.cast::<Callbacks>()).refusal.get().cloned().map_or(Ok(()), Err), error) }
}

unsafe extern "C" fn call_leave(context: *mut c_void, error: *mut sys::ddpeval_error) -> i32 {
    // SAFETY: as above, and `leave` is set only while `Guard::end` waits for the call that this is part of.
    unsafe {
        let leave = (*context.cast::<Callbacks>()).leave.load(Ordering::Relaxed).cast::<Leave>();
        report(leave.as_mut().map_or(Ok(()), |leave| leave()), error)
    }
}
