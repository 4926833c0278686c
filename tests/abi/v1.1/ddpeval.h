/* libddpeval: one exact evaluation result across ranks.
 *
 *   ddpeval_comm_create -> ddpeval_begin -> ddpeval_update ... -> ddpeval_finish -> ddpeval_result_*
 *
 * Rules that hold for every declaration, unless it says otherwise:
 *
 * - "Collective" calls are made by every rank of the communicator, in the same order. Others are local.
 * - A handle is used by one thread at a time, not always the same one. A session counts as its communicator, except
 *   that since 1.1 different sessions may be in ddpeval_update at the same time. Since 1.1 threads may read one result
 *   at the same time.
 * - Arguments are borrowed for the call alone. Text is UTF-8 and ends in a NUL.
 * - A struct that begins with `size` may grow: set `size` to its sizeof and the fields you don't need to zero.
 * - `error` may be NULL. A call that fails fills it in, and sets the handle that it would have made to NULL.
 * - `stream` is the cudaStream_t that orders access to tensors in CUDA memory. NULL is the default stream.
 * - Callbacks run on the caller's thread, inside a call. They must not unwind through the library, or call it
 *   with the handles that are in use.
 *
 * Everything here is present since version 1.0, unless it says "since".
 */
#ifndef DDPEVAL_H
#define DDPEVAL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DDPEVAL_VERSION_MAJOR 1
#define DDPEVAL_VERSION_MINOR 1
#define DDPEVAL_VERSION_PATCH 0

/* The loaded library's version, as "MAJOR.MINOR.PATCH". Static text. */
const char *ddpeval_version(void);

/* ---- Errors ---------------------------------------------------------------------------------------------- */

/* Later versions may add statuses: treat one that you don't know as a failure. */
typedef int32_t ddpeval_status;
enum {
    DDPEVAL_OK = 0,
    DDPEVAL_BAD_INPUT = 1,       /* an argument, a batch, the metric text or a launcher's variable is wrong */
    DDPEVAL_DISAGREEMENT = 2,    /* the ranks differ in call, configuration, step, shapes or parameters */
    DDPEVAL_BAD_COVERAGE = 3,    /* the samples counted are not the data set, each once */
    DDPEVAL_ABANDONED = 4,       /* a rank left the session without finishing it */
    DDPEVAL_PEER_LOST = 5,       /* a rank exited, was killed, froze or was cut off */
    DDPEVAL_TIMED_OUT = 6,       /* a rank is alive, or never came, and made no progress for the time-out */
    DDPEVAL_CANCELLED = 7,       /* ddpeval_comm_cancel, or the `interrupted` callback */
    DDPEVAL_LIMIT_EXCEEDED = 8,  /* a stated limit was passed, or memory ran out */
    DDPEVAL_CALLBACK_FAILED = 9, /* a callback of the caller's returned a failure */
    DDPEVAL_UNAVAILABLE = 10,    /* UCX, CUDA, NCCL or the operating system is missing or refused */
    DDPEVAL_INTERNAL = 11        /* a fault in this library */
};

/* The status in lower case without its prefix ("bad_input"), or "unknown". Static text. */
const char *ddpeval_status_name(ddpeval_status status);

typedef struct ddpeval_error {
    ddpeval_status status;
    int32_t rank;     /* the rank at fault, or -1 where there is no single one; see ddpeval_comm_split */
    int32_t poisoned; /* non-zero: the communicator can only be destroyed now */
    char message[1012];
} ddpeval_error;

/* ---- The log: since 1.1 ---------------------------------------------------------------------------------- */

enum { DDPEVAL_LOG_WARN = 1, DDPEVAL_LOG_INFO = 2, DDPEVAL_LOG_DEBUG = 3 };

/* Gets one line, with no prefix or line end. `rank` is this process's, or -1 where it is not known. Any thread may call
 * it, the library's own too, but one at a time. It must return promptly, and must not call the library. */
typedef void (*ddpeval_log_function)(void *context, int32_t level, int32_t rank, const char *message);

/* For the whole process: lines go to `callback` from now on, or with NULL to stderr. `level` is the most detailed one
 * that is wanted; zero leaves that to the variable DDPEVAL_LOG. Once this returns, the old callback is not in use. */
ddpeval_status ddpeval_set_log_callback(ddpeval_log_function callback, void *context, int32_t level,
                                        ddpeval_error *error);

/* ---- Tensors --------------------------------------------------------------------------------------------- */

enum { DDPEVAL_HOST = 1, DDPEVAL_CUDA = 2, DDPEVAL_CUDA_HOST = 3, DDPEVAL_CUDA_MANAGED = 13 };

typedef struct ddpeval_device {
    int32_t type; /* zero also means DDPEVAL_HOST */
    int32_t id;
} ddpeval_device;

enum { DDPEVAL_INT = 0, DDPEVAL_UINT = 1, DDPEVAL_FLOAT = 2, DDPEVAL_BFLOAT = 4, DDPEVAL_BOOL = 6 };

/* Since 1.1, for a batch's inputs, with 8 bits: the bytes of strings, ragged. They are read as DDPEVAL_UINT's are,
 * but a metric that would take them for numbers refuses them. */
enum { DDPEVAL_TEXT = 128 };

/* Integers of 8, 16, 32 or 64 bits; floats of 16, 32 or 64; bfloat of 16; bool of 8. */
typedef struct ddpeval_dtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes; /* 1; zero also means 1 */
} ddpeval_dtype;

/* A view of memory, with the layout and the numbering of DLPack's DLTensor. Any alignment will do. */
typedef struct ddpeval_tensor {
    void *data;
    ddpeval_device device;
    int32_t ndim;
    ddpeval_dtype dtype;
    const int64_t *shape;
    const int64_t *strides; /* in elements, of any sign; NULL means row-major without gaps */
    uint64_t byte_offset;
} ddpeval_tensor;

/* Since 1.1. Views of host memory, row-major without gaps, whose type the compiler checks. They point at `data` and at
 * `shape`, and copy neither. Set `strides` or `device` afterwards if you need to. */
ddpeval_tensor ddpeval_tensor_float32(const float *data, int32_t ndim, const int64_t *shape);
ddpeval_tensor ddpeval_tensor_float64(const double *data, int32_t ndim, const int64_t *shape);
ddpeval_tensor ddpeval_tensor_int32(const int32_t *data, int32_t ndim, const int64_t *shape);
ddpeval_tensor ddpeval_tensor_int64(const int64_t *data, int32_t ndim, const int64_t *shape);
/* The `*length` bytes of strings that lie end to end, as DDPEVAL_TEXT. The input's offsets say where each starts. */
ddpeval_tensor ddpeval_tensor_text(const char *bytes, const int64_t *length);

typedef struct ddpeval_named_tensor {
    const char *name;
    ddpeval_tensor tensor;
} ddpeval_named_tensor;

/* Since 1.1. A source of CUDA device memory, such as a framework's cache, which the CUDA driver cannot draw on. */
typedef struct ddpeval_allocator {
    size_t size;
    /* Memory on `device` that is aligned to 256 bytes, and that work queued on `stream` from now on may use. `stream`
     * is the caller's own, of the current call. NULL means that there is none to spare: the host then does the work.
     * Calls on several threads call it at the same time. */
    void *(*allocate)(void *context, size_t bytes, int32_t device, void *stream);
    /* The library's own work on the memory has ended. Any thread may call it. */
    void (*release)(void *context, void *memory, size_t bytes, int32_t device);
    void *context; /* must stay valid until all memory is released, that of results included */
} ddpeval_allocator;

/* Since 1.1. For the whole process: device memory comes from `allocator` from now on, or with NULL from the driver. */
ddpeval_status ddpeval_set_device_allocator(const ddpeval_allocator *allocator, ddpeval_error *error);

/* ---- Communicators --------------------------------------------------------------------------------------- */

typedef struct ddpeval_comm ddpeval_comm;
typedef struct ddpeval_session ddpeval_session;
typedef struct ddpeval_result ddpeval_result;

/* A time-out that never ends. */
#define DDPEVAL_NO_TIMEOUT (-1.0)

/* Says who the ranks are in one of four ways:
 *   nothing set               ask the launcher: ddpeval run, torchrun, srun or mpirun; without one, run alone
 *   world_size 1              run alone, whatever the launcher
 *   with `allgather`          rank and world_size are those of the caller's own group (MPI, torch.distributed)
 *   with `address`            rank and world_size as given; rank 0 listens there */
typedef struct ddpeval_comm_config {
    size_t size;
    int32_t rank;
    int32_t world_size;
    const char *address; /* "host:port" or "[IPv6]:port" */
    /* Puts every rank's `bytes` bytes from `mine` into `all`, in rank order. Called by ddpeval_comm_create only.
     * On failure it may write error->message. */
    ddpeval_status (*allgather)(void *context, const void *mine, void *all, size_t bytes, ddpeval_error *error);
    /* Asked about ten times a second while any call on this communicator waits, its creation included, and
     * while an update compares long sequences. Anything but DDPEVAL_OK acts as ddpeval_comm_cancel. If several
     * threads make such calls, they may ask at the same time. */
    ddpeval_status (*interrupted)(void *context);
    void *context;            /* for both callbacks; must outlive the communicator */
    const char *secret;       /* peers must prove that they know it; default: DDPEVAL_SECRET */
    double timeout;           /* seconds to wait for a rank that makes no progress; default 600 */
    double heartbeat_timeout; /* seconds after which a silent rank counts as lost; default 60 */
} ddpeval_comm_config;

/* Collective. `config` may be NULL. */
ddpeval_status ddpeval_comm_create(const ddpeval_comm_config *config, ddpeval_comm **comm, ddpeval_error *error);

/* Since 1.1. Collective. The ranks that give the same `color` form a group, numbered by `key` and then by their rank in
 * `comm`. A rank with a negative color joins none, and gets NULL. Either all ranks succeed or none does.
 *
 * A group is a communicator that does not depend on `comm`. Arguments and results count ranks within it, but errors,
 * warnings and the log name the world's: those of the communicator from ddpeval_comm_create that it descends from.
 *
 * It inherits the secret, the time-outs, and `interrupted` with its context, except those that `config` sets. An
 * inherited context must outlive the group too. `config` may be NULL, and must not say who the ranks are. */
ddpeval_status ddpeval_comm_split(ddpeval_comm *comm, int64_t color, int64_t key, const ddpeval_comm_config *config,
                                  ddpeval_comm **group, ddpeval_error *error);

int32_t ddpeval_comm_rank(const ddpeval_comm *comm);
int32_t ddpeval_comm_size(const ddpeval_comm *comm);

/* Ends the current and every later call on `comm`, on all ranks, with DDPEVAL_CANCELLED. Any thread may call it at
 * any time before ddpeval_comm_destroy. */
void ddpeval_comm_cancel(ddpeval_comm *comm);

/* Local, and safe after any failure. Takes NULL. Sessions still open fail from then on, and must still be ended. */
void ddpeval_comm_destroy(ddpeval_comm *comm);

/* The share [*first, *first + *count) of `total` samples for one rank: no padding, and sizes differ by one at most. */
ddpeval_status ddpeval_shard(int64_t total, int32_t rank, int32_t world_size, int64_t *first, int64_t *count,
                             ddpeval_error *error);

/* ---- Evaluation ------------------------------------------------------------------------------------------ */

/* A model to guard. ddpeval_begin saves the buffers, calls `enter`, checks that the ranks' parameters agree and gives
 * every rank rank 0's buffers. However the session ends, the buffers are put back and `leave` is called once.
 * `context` and the buffers' memory must stay valid until then; the struct and its arrays need not. */
typedef struct ddpeval_model {
    size_t size;
    /* Saves each layer's mode and the random generators, then enters evaluation mode. On failure it undoes its own
     * work, and `leave` is not called. Either callback may be NULL, and may write error->message. */
    ddpeval_status (*enter)(void *context, ddpeval_error *error);
    /* Restores what `enter` saved. */
    ddpeval_status (*leave)(void *context, ddpeval_error *error);
    void *context;
    const ddpeval_named_tensor *buffers;
    size_t buffer_count;
    const ddpeval_named_tensor *parameters;
    size_t parameter_count;
    const char *warnings; /* lines to add to the result's warnings */
    void *stream;
    uint64_t flags; /* DDPEVAL_MODEL_* */
    /* Since 1.1, with DDPEVAL_MODEL_USE_SHARD: a number from 0 for the part of the model that this rank holds. Ranks
     * that give the same one must agree in their parameters, and get the buffers of the lowest of them. */
    int64_t shard;
} ddpeval_model;

enum {
    DDPEVAL_MODEL_SHARDED = 1,  /* ranks hold different parts: neither compare parameters nor copy buffers */
    DDPEVAL_MODEL_USE_SHARD = 2 /* since 1.1: they hold different parts, and `shard` is set, be it to zero */
};

/* Named tensors whose first axis is the sample. "prediction", "target", "id", "piece", "weight", "mask" and "group"
 * have a meaning; any other name is for a metric to pick. A ragged input "x" is its rows end to end, with "x.offsets".
 * Ids and groups are integers, or since 1.1 strings: ragged bytes. */
typedef struct ddpeval_batch {
    size_t size;
    const ddpeval_named_tensor *inputs;
    size_t input_count;
    void *stream;
} ddpeval_batch;

/* Since 1.1. Where a function of a custom metric puts what it computes. */
typedef struct ddpeval_output ddpeval_output;

/* Since 1.1: the one call that such a function makes. `values` becomes the entry LABEL if `part` is NULL or empty, else
 * LABEL.PART. Host memory is copied at once. Device memory, which only `from_samples` may give, is read in the order of
 * the batch's stream and must last until ddpeval_update returns. A failure here also fails the function. */
ddpeval_status ddpeval_output_add(ddpeval_output *output, const char *part, const ddpeval_tensor *values,
                                  ddpeval_error *error);

/* Since 1.1. On failure it may write error->message, which all ranks then get. Sessions that share a context and
 * are used on different threads may call it at the same time. */
typedef ddpeval_status (*ddpeval_metric_function)(void *context, const ddpeval_batch *batch, ddpeval_output *output,
                                                  ddpeval_error *error);

/* Since 1.1. A metric of the caller's, with either `from_samples` or `from_rows`. Those get the inputs in the order
 * listed, and after them the offsets of ragged ones, as int64 on the host. Time spent in a function counts as progress.
 */
typedef struct ddpeval_custom_metric {
    size_t size;
    const char *name;   /* for the metric text, where it hides any of the library's that has this name */
    const char *inputs; /* "prediction, target" */
    /* Gets each batch's inputs where they are, and adds one tensor: [samples] or [samples, K]. The metric is the exact
     * mean over the samples, of each column. */
    ddpeval_metric_function from_samples;
    /* May go with `from_samples`. Gets "means", float64 [K], and adds the metric's values. One rank calls it. */
    ddpeval_metric_function finish;
    /* Gets the inputs of all samples, each once and in the order of their ids, on the host and row-major without gaps,
     * and adds the metric's values. One rank calls it. */
    ddpeval_metric_function from_rows;
    void *context; /* must outlive the session */
} ddpeval_custom_metric;

typedef struct ddpeval_config {
    size_t size;
    const char *metrics;  /* "[label=]name[(option=value, ...)], ..."; `ddpeval metrics` lists them */
    const char *defaults; /* "option=value, ...", for every metric that takes the option */
    /* The number of samples that must be counted. Zero: unknown. DDPEVAL_EMPTY_DATASET: none. */
    int64_t dataset_size;
    /* Samples were dealt to the ranks in turn, this many at a time; positions past dataset_size are padding. */
    int64_t shard_block;
    int64_t step; /* any tag that must be equal on all ranks, such as the training step */
    const ddpeval_model *model;
    double timeout;        /* replaces the communicator's while the session is open */
    uint64_t memory_limit; /* the most bytes that the session may hold on a rank; default: no limit */
    uint64_t flags;        /* DDPEVAL_ALLOW_*, DDPEVAL_USE_FIRST_INDEX */
    /* Since 1.1, with DDPEVAL_USE_FIRST_INDEX: this rank's samples are those of the data set from this index on, in
     * order, as ddpeval_shard gives them. Their indices then serve as ids. */
    int64_t first_index;
    const ddpeval_custom_metric *custom_metrics; /* since 1.1; all have the same `size` */
    size_t custom_metric_count;
    /* Since 1.1: how many threads may work for the session on this rank, the caller's included. The result has the same
     * bits for any number, and ranks may differ. Default: the variable DDPEVAL_THREADS, or else 1. */
    int64_t threads;
} ddpeval_config;

#define DDPEVAL_EMPTY_DATASET (-1)

enum {
    DDPEVAL_ALLOW_MISSING = 1,   /* fewer samples than dataset_size is a warning */
    DDPEVAL_ALLOW_CONFLICTS = 2, /* copies of an id may have different targets */
    DDPEVAL_USE_FIRST_INDEX = 4  /* since 1.1: first_index is set, be it to zero */
};

/* Collective. End the session with exactly one of ddpeval_finish and ddpeval_abandon. */
ddpeval_status ddpeval_begin(ddpeval_comm *comm, const ddpeval_config *config, ddpeval_session **session,
                             ddpeval_error *error);

/* Local: call it any number of times, or never. On return host memory may be reused at once, and device memory in
 * the stream's order. A failure fails the session: later updates repeat it, and every rank gets it from
 * ddpeval_finish or from an earlier collective. */
ddpeval_status ddpeval_update(ddpeval_session *session, const ddpeval_batch *batch, ddpeval_error *error);

/* Collective. Frees the session and restores the model, whether it succeeds or not. */
ddpeval_status ddpeval_finish(ddpeval_session *session, ddpeval_result **result, ddpeval_error *error);

/* Local, and never waits for a peer. Frees the session and restores the model; it fails only if that does. The other
 * ranks get the session's own failure if it had one, else DDPEVAL_ABANDONED with `reason`. Both may be NULL. */
ddpeval_status ddpeval_abandon(ddpeval_session *session, const char *reason, ddpeval_error *error);

/* ---- Reading, saving and resuming an evaluation: since 1.1 ----------------------------------------------- */

/* The session goes on after each of these, also if the call fails; its result at the end has the same bits whether or
 * not it was read or saved on the way. A session that has failed repeats its failure. */

enum { DDPEVAL_PEEK_LOCAL = 1 /* this rank's samples alone; the call is then local */ };

/* Collective. The result of the samples so far, of which there may be fewer than dataset_size. */
ddpeval_status ddpeval_peek(ddpeval_session *session, uint64_t flags, ddpeval_result **result, ddpeval_error *error);

/* Local, and works after a peer was lost. The result has one entry, "state": uint8 [bytes], all that this rank has
 * accumulated or loaded. To replace a file safely, write another beside it and rename that. */
ddpeval_status ddpeval_save(ddpeval_session *session, ddpeval_result **result, ddpeval_error *error);

/* Local. Adds a saved state of the same metrics, from any rank of any job. A state that is refused leaves the session
 * as it was. */
ddpeval_status ddpeval_load(ddpeval_session *session, const void *state, size_t bytes, ddpeval_error *error);

/* Collective. The result has one entry, "ids": int64, the ids from 0 to dataset_size - 1 that no rank has counted,
 * ascending. Feed those samples with an "id" input. */
ddpeval_status ddpeval_remaining(ddpeval_session *session, ddpeval_result **result, ddpeval_error *error);

/* ---- Collectives, inside a session or outside ------------------------------------------------------------ */

ddpeval_status ddpeval_barrier(ddpeval_comm *comm, ddpeval_error *error);

/* Sets *any to 1 if `mine` is non-zero on any rank, else to 0: "does any rank still have a batch?" */
ddpeval_status ddpeval_any(ddpeval_comm *comm, int32_t mine, int32_t *any, ddpeval_error *error);

/* Overwrites `tensor` with the root's. Shapes and types must be equal on all ranks. */
ddpeval_status ddpeval_broadcast(ddpeval_comm *comm, const ddpeval_tensor *tensor, int32_t root, void *stream,
                                 ddpeval_error *error);

enum { DDPEVAL_SUM = 0, DDPEVAL_MIN = 1, DDPEVAL_MAX = 2 };

/* Reduces `tensor` in place, to the same bits on all ranks. Float sums are rounded as they go: for a sum that does
 * not depend on the number of ranks, use the `sum` metric. */
ddpeval_status ddpeval_allreduce(ddpeval_comm *comm, const ddpeval_tensor *tensor, int32_t operation, void *stream,
                                 ddpeval_error *error);

enum { DDPEVAL_ALL_RANKS = -1 };

/* Joins the ranks' tensors along the first axis, in rank order, for `root` or for DDPEVAL_ALL_RANKS. Every axis may
 * differ by rank, and `rows` may be NULL. The result has three entries:
 *   "rows"    where the input was (host or device), the later axes filled up with `pad`; no rows off the root.
 *             Since 1.1 they are on the host, with a warning in the log, if the device has no room for them
 *   "counts"  int64 [ranks]: each rank's number of rows
 *   "shapes"  int64 [ranks, ndim]: each rank's own shape */
ddpeval_status ddpeval_gather(ddpeval_comm *comm, const ddpeval_tensor *rows, int32_t root, double pad, void *stream,
                              ddpeval_result **result, ddpeval_error *error);

/* ---- Results --------------------------------------------------------------------------------------------- */

/* A result outlives its session and its communicator. What it hands out stays valid until it is destroyed. */

/* Later versions may add kinds. */
enum {
    DDPEVAL_KIND_SCALAR = 0,
    DDPEVAL_KIND_PER_CLASS = 1, /* a vector indexed by class or column */
    DDPEVAL_KIND_MATRIX = 2,    /* [true class, predicted class] */
    DDPEVAL_KIND_CURVE = 3,     /* one coordinate of a curve's points */
    DDPEVAL_KIND_ROWS = 4,      /* gathered rows, values by group, or their ids or keys */
    DDPEVAL_KIND_TEXT = 5       /* since 1.1: ids or keys that are strings, as uint8 with a NUL after each */
};

typedef struct ddpeval_entry {
    size_t size;
    const char *name;   /* "LABEL" or "LABEL.PART" */
    const char *metric; /* the metric's own name, whatever its label or alias */
    int64_t kind;
    ddpeval_tensor tensor; /* row-major without gaps */
} ddpeval_entry;

typedef struct ddpeval_coverage {
    size_t size;
    int64_t samples;         /* counted, each once */
    int64_t duplicates;      /* dropped as padding or as copies */
    int64_t missing;         /* short of dataset_size */
    const int64_t *per_rank; /* the samples counted on each rank */
    size_t rank_count;
    int64_t checked; /* since 1.1; zero: with no dataset_size, nothing would show a sample too many or too few */
} ddpeval_coverage;

size_t ddpeval_result_entry_count(const ddpeval_result *result);
ddpeval_status ddpeval_result_entry(const ddpeval_result *result, size_t index, ddpeval_entry *entry,
                                    ddpeval_error *error);

ddpeval_status ddpeval_result_tensor(const ddpeval_result *result, const char *name, ddpeval_tensor *tensor,
                                     ddpeval_error *error);
ddpeval_status ddpeval_result_scalar(const ddpeval_result *result, const char *name, double *value,
                                     ddpeval_error *error);
/* Since 1.1. The strings of an entry of DDPEVAL_KIND_TEXT. */
ddpeval_status ddpeval_result_strings(const ddpeval_result *result, const char *name, const char *const **strings,
                                      size_t *count, ddpeval_error *error);
ddpeval_status ddpeval_result_coverage(const ddpeval_result *result, ddpeval_coverage *coverage, ddpeval_error *error);

size_t ddpeval_result_warning_count(const ddpeval_result *result);
/* NULL past the last one. */
const char *ddpeval_result_warning(const ddpeval_result *result, size_t index);

ddpeval_status ddpeval_result_json(const ddpeval_result *result, const char **json, ddpeval_error *error);
/* Since 1.1. Reads back what ddpeval_result_json wrote, in this release or an earlier one. No NUL need end `json`. */
ddpeval_status ddpeval_result_from_json(const char *json, size_t bytes, ddpeval_result **result, ddpeval_error *error);
/* Since 1.1. A paired comparison of two evaluations of the same samples that both had the option interval=. Each entry
 * E with an interval gives b - a, and the entries E.low, E.high, E.stderr and E.p_value. It is not collective. */
ddpeval_status ddpeval_result_compare(const ddpeval_result *a, const ddpeval_result *b, ddpeval_result **difference,
                                      ddpeval_error *error);
/* Text to print. Classes past `class_name_count` go by their number; `class_names` may be NULL. */
ddpeval_status ddpeval_result_table(const ddpeval_result *result, const char *const *class_names,
                                    size_t class_name_count, const char **table, ddpeval_error *error);

/* Takes NULL. */
void ddpeval_result_destroy(ddpeval_result *result);

#ifdef __cplusplus
}
#endif

#endif
