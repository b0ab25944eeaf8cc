/* Headrace's C API: the client, and the server in push and pull form. Link with libheadrace.
 *
 * The C++ headers in headrace/ tell what each call and option of the same name means; this one adds what is
 * particular to C.
 *
 * Errors. A call that can fail returns NULL, or an error that the caller frees. No exception leaves the
 * library, and none may leave a callback.
 *
 * Memory. Arguments are copied during the call unless it says otherwise. What a call gives through a pointer
 * to a pointer is the caller's, and is NULL after an error. It goes to the free function of its type, which
 * accepts NULL. A result (an error, a receipt, a batch) is read-only, and owns all that it points to.
 *
 * Threads. Each handle says which threads may use it; free it only when no other is doing so. Results may be
 * read and freed on any thread, and outlive the handle that gave them.
 *
 * Growth. A struct that begins with `struct_size` gains fields at its end in later releases. To give one,
 * zero it, set `struct_size` to its sizeof, and set what you need: zero and NULL mean the default. The other
 * structs never change. Enumerations gain values.
 *
 * Waiting. A call that takes a waker blocks if that is NULL. Otherwise it returns HEADRACE_BLOCKED in place
 * of waiting, having changed nothing.
 *
 * Arrow. The structs are those of the Arrow C Data and Stream interfaces. A library built with
 * HEADRACE_CORE_ONLY links no Arrow library. It sends them all the same, but gives a receiver only bytes. */
#ifndef HEADRACE_H_
#define HEADRACE_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release of this header. The number is 10000 * major + 100 * minor + patch. */
#define HEADRACE_VERSION "0.2.0"
#define HEADRACE_VERSION_NUMBER 200

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(readability-identifier-naming) */

struct ArrowArray;
struct ArrowArrayStream;
struct ArrowSchema;

/* HEADRACE_VERSION of the library, which may be later than that of the header. Do not free it. */
const char* headrace_version(void);

/* Of a load, every code but the first two means that it was rolled back. Treat an unknown one as
 * HEADRACE_FAILED. */
typedef int32_t headrace_code;
enum {
  HEADRACE_BLOCKED = 1,
  HEADRACE_UNKNOWN_OUTCOME = 2, /* It may have committed. Ask for its label, or retry with that label. */
  HEADRACE_REFUSED = 3,         /* The data or the call is to blame, and would fail again. */
  HEADRACE_FAILED = 4,
  HEADRACE_NOT_FOUND = 5,
  HEADRACE_UNSUPPORTED = 6,
  HEADRACE_CANCELLED = 7,
  HEADRACE_TIMED_OUT = 8,
  HEADRACE_UNAVAILABLE = 9,
  HEADRACE_EXHAUSTED = 10, /* Of memory, or of another limit. */
  HEADRACE_DENIED = 11
};

typedef struct headrace_error {
  headrace_code code;
  const char* message; /* Never empty. */
} headrace_error;

/* The only errors that a sink's callbacks may return. Never NULL. */
headrace_error* headrace_error_new(headrace_code code, const char* message);
void headrace_error_free(headrace_error* error);

typedef struct headrace_bytes {
  const void* data;
  size_t size;
} headrace_bytes;

/* Only for what headrace_client_read_position gives. */
void headrace_bytes_free(headrace_bytes* bytes);

typedef struct headrace_pair {
  const char* key;
  headrace_bytes value;
} headrace_pair;

/* After HEADRACE_BLOCKED, `wake` is called exactly once: when trying again may help, or at the latest when
 * the client or server is gone. That may be on any thread, and before the blocked call has returned. It
 * should only schedule work. */
typedef struct headrace_waker {
  void (*wake)(void* context);
  void* context;
} headrace_waker;

typedef int32_t headrace_log_level;
enum { HEADRACE_LOG_DEBUG = 0, HEADRACE_LOG_INFO = 1, HEADRACE_LOG_WARNING = 2, HEADRACE_LOG_ERROR = 3 };

/* Runs on the library's threads until the client or server is freed, and must not call back in. */
typedef struct headrace_log {
  void (*write)(void* context, headrace_log_level level, const char* message);
  void* context;
} headrace_log;

/* ---- Loads ---- */

typedef int32_t headrace_order;
enum { HEADRACE_ORDER_SERIAL = 0, HEADRACE_ORDER_PARALLEL = 1, HEADRACE_ORDER_UNORDERED = 2 };

typedef int32_t headrace_on_new_column;
enum { HEADRACE_ON_NEW_COLUMN_FAIL = 0, HEADRACE_ON_NEW_COLUMN_IGNORE = 1, HEADRACE_ON_NEW_COLUMN_ADD = 2 };

typedef int32_t headrace_missing_columns;
enum {
  HEADRACE_MISSING_COLUMNS_UNSET = 0,
  HEADRACE_MISSING_COLUMNS_KEEP = 1,
  HEADRACE_MISSING_COLUMNS_DEFAULT = 2
};

typedef int32_t headrace_merge;
enum { HEADRACE_MERGE_SYNC = 0, HEADRACE_MERGE_ASYNC = 1, HEADRACE_MERGE_OFF = 2 };

/* Each is a bit of its own. */
typedef uint32_t headrace_operation;
enum {
  HEADRACE_OPERATION_APPEND = 1,
  HEADRACE_OPERATION_UPSERT = 2,
  HEADRACE_OPERATION_REPLACE = 4,
  HEADRACE_OPERATION_CREATE = 8,
  HEADRACE_OPERATION_ALTER = 16
};

typedef struct headrace_load_spec {
  size_t struct_size;
  const char* table;
  /* For Arrow rows: a struct type, which is only read. It takes the place of `format` and `schema`. */
  const struct ArrowSchema* arrow_schema;
  const char* format;
  headrace_bytes schema;
  const char* label;
  const char* fingerprint;
  headrace_order order;
  headrace_on_new_column on_new_column;
  headrace_merge merge; /* Of a small load. */
  bool must_exist;      /* Do not create the table. */
  bool replace;
  /* With a name, the load moves that position from `position_expected`, whose data is NULL if none is stored,
   * to `position_value`. */
  const char* position_name;
  headrace_bytes position_expected;
  headrace_bytes position_value;
  const headrace_pair* metadata;
  size_t metadata_count;
  int64_t visible_timeout_ms; /* Negative: do not wait for the rows to be visible. */
  int64_t merge_interval_ms;
  headrace_missing_columns missing_columns;
  bool upsert;
  /* Makes the load a transaction. Of each of these, it reads `table`, the schema, `must_exist`, `replace`,
   * `on_new_column`, `missing_columns` and `upsert`. */
  const struct headrace_load_spec* const* more_tables;
  size_t more_table_count;
  /* The server sets these for a sink, and a client does not read them. */
  const char* user;
  const char* peer_address;
  headrace_operation denied;
} headrace_load_spec;

typedef struct headrace_receipt {
  size_t struct_size;
  const char* label;
  uint64_t rows;
  uint64_t bytes;
  int64_t snapshot;
  bool has_snapshot;
  bool duplicate;
  bool durable;
  bool visible;
  const headrace_pair* metadata;
  size_t metadata_count;
} headrace_receipt;

void headrace_receipt_free(headrace_receipt* receipt);

typedef int32_t headrace_phase;
enum {
  HEADRACE_PHASE_ABSENT = 0,
  HEADRACE_PHASE_RUNNING = 1,
  HEADRACE_PHASE_PREPARED = 2,
  HEADRACE_PHASE_COMMITTED = 3,
  HEADRACE_PHASE_VISIBLE = 4
};

typedef struct headrace_load_state {
  size_t struct_size;
  headrace_phase phase;
  const headrace_receipt* receipt; /* NULL before HEADRACE_PHASE_PREPARED. */
  const char* fingerprint;
  const headrace_error* failure; /* Why the last load with the label failed, or NULL. */
  int64_t expires_ms;            /* When a prepared load is given up, since 1970. Zero: never. */
} headrace_load_state;

void headrace_load_state_free(headrace_load_state* state);

typedef struct headrace_load_states {
  size_t struct_size;
  const headrace_load_state* const* states;
  size_t count;
} headrace_load_states;

void headrace_load_states_free(headrace_load_states* states);

typedef struct headrace_table_schema {
  size_t struct_size;
  const char* format;
  headrace_bytes schema;
  const struct ArrowSchema* arrow_schema; /* NULL in another format. Do not release it. */
} headrace_table_schema;

void headrace_table_schema_free(headrace_table_schema* schema);

/* Some rows: either `arrow`, a struct array of the load's schema, or `rows`, `bytes` and `release`.
 *
 * A call that is given a chunk takes it, even if it fails, unless it returns HEADRACE_BLOCKED or
 * `struct_size` is not set. It moves the array. It copies the bytes if `release` is NULL; otherwise they must
 * stay unchanged until that is called, which may be on any thread. */
typedef struct headrace_chunk {
  size_t struct_size;
  struct ArrowArray* arrow;
  uint64_t rows;
  headrace_bytes bytes;
  void (*release)(void* context);
  void* context;
  size_t
      table; /* In a transaction: 0 for the spec's own table, 1 for the first of `more_tables`, and so on. */
} headrace_chunk;

/* ---- Sending ---- */

typedef struct headrace_client headrace_client;     /* Thread-safe. */
typedef struct headrace_stream headrace_stream;     /* Thread-safe. It may outlive its client. */
typedef struct headrace_producer headrace_producer; /* For one thread at a time. It may outlive its stream. */

typedef int32_t headrace_compression;
enum { HEADRACE_COMPRESSION_NONE = 0, HEADRACE_COMPRESSION_LZ4 = 1, HEADRACE_COMPRESSION_ZSTD = 2 };

typedef struct headrace_client_options {
  size_t struct_size;
  const char* address;
  const char* token;
  bool tls; /* Any of the four below turns it on too. */
  const char* tls_ca_file;
  const char* tls_server_name;
  const char* tls_certificate_file;
  const char* tls_key_file;
  int connections;
  int io_threads;
  headrace_compression compression;
  size_t memory_bytes;
  int64_t timeout_ms;
  int64_t connect_timeout_ms;
  headrace_log log;
  size_t message_bytes;
} headrace_client_options;

typedef struct headrace_client_stats {
  size_t struct_size;
  uint64_t bytes_acked;
  uint64_t bytes_sent;
  uint64_t messages_sent;
  uint64_t messages_resent;
  uint64_t reconnects;
  uint64_t budget_waits;
  uint64_t memory_used;
  uint64_t memory_peak;
} headrace_client_stats;

void headrace_client_stats_free(headrace_client_stats* stats);

/* Waits for the first handshake. `options` may be NULL. */
headrace_error* headrace_client_connect(const headrace_client_options* options, headrace_client** client);
/* The same without waiting: a failure to connect shows in the first call that needs the server. */
headrace_error* headrace_client_create(const headrace_client_options* options, headrace_client** client);
/* Fails the calls that other threads are waiting in, and aborts the open streams. Freeing does that too. */
void headrace_client_close(headrace_client* client);
void headrace_client_free(headrace_client* client);
headrace_error* headrace_client_get_stats(const headrace_client* client, headrace_client_stats** stats);

/* One load of all that `source` has, in its order and with its schema. Releases `source`, even if it fails.
 * Here and below, `receipt` may be NULL. */
headrace_error* headrace_client_load_arrow(headrace_client* client, const headrace_load_spec* spec,
                                           struct ArrowArrayStream* source, headrace_receipt** receipt);

/* A small load: one chunk of at most 1 MiB, which may share a transaction with others. */
headrace_error* headrace_client_load(headrace_client* client, const headrace_load_spec* spec,
                                     const headrace_chunk* chunk, headrace_receipt** receipt);
/* The same without waiting. Unless this returns an error, `done` runs once, on any thread, and gets either an
 * error or a receipt, which is its to free. It must not block, or close or free the client. */
headrace_error* headrace_client_load_async(headrace_client* client, const headrace_load_spec* spec,
                                           const headrace_chunk* chunk,
                                           void (*done)(void* context, headrace_error*, headrace_receipt*),
                                           void* context);

/* A small load of several chunks, each for its `table`, of at most 1 MiB in all. It takes all of them. */
headrace_error* headrace_client_load_tables(headrace_client* client, const headrace_load_spec* spec,
                                            const headrace_chunk* const* chunks, size_t count,
                                            headrace_receipt** receipt);

headrace_error* headrace_client_describe(headrace_client* client, const char* table,
                                         headrace_table_schema** schema);
headrace_error* headrace_client_lookup(headrace_client* client, const char* table, const char* label,
                                       headrace_load_state** state);
/* Gives NULL for a position that was never stored. */
headrace_error* headrace_client_read_position(headrace_client* client, const char* table, const char* name,
                                              headrace_bytes** value);
/* `receipts` is NULL, or has room for `count`, each of which is the caller's to free. */
headrace_error* headrace_client_commit_prepared(headrace_client* client, const char* table,
                                                const char* const* labels, size_t count,
                                                headrace_receipt** receipts);
headrace_error* headrace_client_abort_prepared(headrace_client* client, const char* table, const char* label);
headrace_error* headrace_client_list_prepared(headrace_client* client, const char* table,
                                              headrace_load_states** states);

/* Waits until the sink has begun the load. */
headrace_error* headrace_stream_open(headrace_client* client, const headrace_load_spec* spec,
                                     headrace_stream** stream);
/* The same without waiting. `done` is called as by headrace_client_load_async. */
headrace_error* headrace_stream_open_async(headrace_client* client, const headrace_load_spec* spec,
                                           void (*done)(void* context, headrace_error*, headrace_stream*),
                                           void* context);
/* Valid until the stream is freed. */
const char* headrace_stream_label(const headrace_stream* stream);
/* Whether the label had been committed or prepared. If so, read no source, but still commit or prepare. */
bool headrace_stream_is_duplicate(const headrace_stream* stream);
headrace_error* headrace_stream_advance_watermark(headrace_stream* stream, uint64_t watermark);
headrace_error* headrace_stream_commit(headrace_stream* stream, const headrace_waker* waker,
                                       headrace_receipt** receipt);
/* `keep_for_ms` may be zero, for a day. */
headrace_error* headrace_stream_prepare(headrace_stream* stream, int64_t keep_for_ms,
                                        const headrace_waker* waker, headrace_receipt** receipt);
/* `cause` may be NULL. */
void headrace_stream_abort(headrace_stream* stream, const char* cause);
/* Aborts, unless the load has ended. Never commits. */
void headrace_stream_free(headrace_stream* stream);

/* Any error of a producer but HEADRACE_BLOCKED fails the whole stream. */
headrace_error* headrace_producer_new(headrace_stream* stream, headrace_producer** producer);
headrace_error* headrace_producer_begin_batch(headrace_producer* producer, uint64_t index,
                                              uint64_t watermark);
headrace_error* headrace_producer_end_batch(headrace_producer* producer, uint64_t watermark);
/* An Arrow array larger than headrace_producer_max_chunk_bytes is split, or refused if there is a waker. */
headrace_error* headrace_producer_append(headrace_producer* producer, const headrace_chunk* chunk,
                                         const headrace_waker* waker);
size_t headrace_producer_max_chunk_bytes(const headrace_producer* producer);
void headrace_producer_free(headrace_producer* producer);

/* ---- Receiving ---- */

typedef struct headrace_server headrace_server;     /* Thread-safe. */
typedef struct headrace_incoming headrace_incoming; /* Thread-safe. It may outlive its server. */
typedef struct headrace_reply headrace_reply;       /* Valid during the callback that is given it. */

/* Consecutive rows of a load. The engine's tasks may hold up to 256 that they have popped while another waits
 * for a later one. Further ones hold the server's memory, and can stop the load until they are freed. */
typedef struct headrace_batch {
  size_t struct_size;
  uint64_t ordinal;
  uint64_t first_row;
  uint64_t rows;
  uint64_t bytes;
  uint64_t first_index;
  uint64_t last_index;
  const headrace_chunk* const* chunks; /* Each has only `rows` and `bytes`. */
  size_t chunk_count;
} headrace_batch;

void headrace_batch_free(headrace_batch* batch);

/* Gives a batch with the same bytes, which the server does not count and which lasts until it is freed. So
 * `write` can keep rows without a copy, and a host that pops can hold any number once it frees the originals.
 */
headrace_error* headrace_batch_detach(const headrace_batch* batch, headrace_batch** detached);

/* The batch of an Arrow load, validated. The stream and its arrays share the batch's bytes, and may outlive
 * it; the server does not count them then. */
headrace_error* headrace_batch_to_arrow(const headrace_batch* batch, struct ArrowArrayStream* stream);

/* What a sink can do. */
enum {
  HEADRACE_SINK_LABELS = 1,    /* Needs `lookup`. Each small load is then a transaction of its own. */
  HEADRACE_SINK_POSITIONS = 2, /* Needs `read_position`. */
  HEADRACE_SINK_REPLACE = 4,
  HEADRACE_SINK_ADD_COLUMNS = 8,
  /* `write` may run on several threads for one load, and places batches by ordinal. */
  HEADRACE_SINK_PARALLEL_ORDERED = 16,
  /* Readers may see rows only some time after their commit. The host waits for that, up to the spec's
   * `visible_timeout_ms`, and tells in `visible` of each receipt. Without this, that field is not read. */
  HEADRACE_SINK_LATE_VISIBILITY = 32
};

/* Callbacks run on the server's scan threads, for several loads at once. They may block, but must not wait
 * for another load; limit `max_open_loads` instead. The library frees an error that they return. */
typedef struct headrace_sink {
  size_t struct_size;
  void* context; /* Used until the server is freed. */
  uint32_t capabilities;
  int max_open_loads;

  /* The push form has all four of these, and the pull form none. */
  /* Begins a transaction, and sets `*load` to the host's own state. `spec` is valid until `end` returns. */
  headrace_error* (*begin)(void* context, const headrace_load_spec* spec, void** load);
  /* `batch` is valid during the call. */
  headrace_error* (*write)(void* load, const headrace_batch* batch);
  /* With a position, returns HEADRACE_REFUSED unless the stored one is `position_expected`.
   * The spec's `fingerprint` is final only now: that of files or Arrow data is a digest of all the rows.
   * Makes the rows durable and visible, with the label and position of the spec. It may set the snapshot and
   * metadata of `receipt`; or, if the label turns out to have committed before, store nothing and set
   * `duplicate`, `rows` and `bytes`. What it points `receipt` at must last until `end`. */
  headrace_error* (*commit)(void* load, headrace_receipt* receipt);
  /* The last call for each load whose `begin` succeeded. If `cause` is not NULL, it rolls back. */
  void (*end)(void* load, const headrace_error* cause);

  /* Optional in both forms. Each answers with its function below, or with none if there is no such thing. */
  headrace_error* (*describe)(void* context, const char* table, headrace_reply* reply);
  headrace_error* (*lookup)(void* context, const char* table, const char* label, headrace_reply* reply);
  headrace_error* (*read_position)(void* context, const char* table, const char* name, headrace_reply* reply);
} headrace_sink;

/* As in a headrace_load_spec, `arrow_schema` takes the place of `format` and `schema`. */
headrace_error* headrace_reply_schema(headrace_reply* reply, const headrace_table_schema* schema);
/* Reads the rows, bytes, snapshot and metadata of `receipt`. `fingerprint` may be NULL. */
headrace_error* headrace_reply_committed(headrace_reply* reply, const headrace_receipt* receipt,
                                         const char* fingerprint);
headrace_error* headrace_reply_position(headrace_reply* reply, headrace_bytes value);

typedef struct headrace_credentials {
  size_t struct_size;
  headrace_bytes token;
  const char* claimed_user;
  const char* certificate_name;
  const char* peer_address;
} headrace_credentials;

typedef struct headrace_server_options {
  size_t struct_size;
  const char* listen;
  const char* tls_certificate_file;
  const char* tls_key_file;
  const char* tls_client_ca_file;
  const headrace_pair* tokens; /* Each user's. */
  size_t token_count;
  bool allow_anonymous;
  int io_threads;
  int scan_threads;
  int tasks_per_load;
  size_t memory_bytes;
  const char* spill_folder;
  int64_t lease_ms;
  headrace_log log;
  size_t max_message_bytes;
  size_t batch_bytes;

  /* The hooks of Access. Each allows with NULL, and refuses with an error, which the library frees. */
  void* access_context; /* Used until the server is freed. */
  /* Writes the user's name, with its NUL, to `user`, which has room for `user_size` bytes. */
  headrace_error* (*authenticate)(void* context, const headrace_credentials* credentials, char* user,
                                  size_t user_size);
  headrace_error* (*authorize)(void* context, const char* user, const char* table);
  headrace_error* (*authorize_operation)(void* context, const char* user, const char* peer_address,
                                         const char* table, headrace_operation operation);
} headrace_server_options;

typedef struct headrace_server_stats {
  size_t struct_size;
  uint64_t bytes_received;
  uint64_t messages_received;
  uint64_t messages_duplicated;
  uint64_t loans;
  uint64_t bytes_spilled;
  uint64_t loads_committed;
  uint64_t loads_failed;
  uint64_t async_loads_failed;
  uint64_t merged_commits;
  uint64_t merge_splits;
  uint64_t busy_answers;
  uint64_t credit_waits;
  uint64_t sink_waits;
  uint64_t access_refusals;
  uint64_t connections;
  uint64_t open_loads;
  uint64_t memory_used;
  uint64_t memory_peak;
  uint64_t spill_used;
  int64_t small_load_wait_ms;
  int64_t longest_sink_call_ms;
} headrace_server_stats;

void headrace_server_stats_free(headrace_server_stats* stats);

/* `options` may be NULL. So may `sink`, for the pull form with no capabilities. */
headrace_error* headrace_server_start(const headrace_server_options* options, const headrace_sink* sink,
                                      headrace_server** server);
/* As bound. Valid until the server is freed. */
const char* headrace_server_address(const headrace_server* server);
headrace_error* headrace_server_get_stats(const headrace_server* server, headrace_server_stats** stats);
/* Of `options`, it reads the TLS files, the tokens, `allow_anonymous` and the hooks. */
headrace_error* headrace_server_set_access(headrace_server* server, const headrace_server_options* options);
/* Lets open loads finish for up to `grace_ms`. Afterwards headrace_server_accept returns HEADRACE_CANCELLED.
 */
headrace_error* headrace_server_stop(headrace_server* server, int64_t grace_ms);
/* Stops without grace, and waits for the callbacks that are running. */
void headrace_server_free(headrace_server* server);

/* The pull form: takes the next load. */
headrace_error* headrace_server_accept(headrace_server* server, const headrace_waker* waker,
                                       headrace_incoming** load);
/* Valid until the load is freed, and never freed itself. */
const headrace_load_spec* headrace_incoming_spec(const headrace_incoming* load);
/* The fingerprint to store with the label, once all batches have come. Until then it is the spec's, which
 * lacks the digest of files or Arrow data. Valid until the load is freed. */
const char* headrace_incoming_fingerprint(headrace_incoming* load);
/* Gives the next batch; or NULL once all have come, and the host should commit. After an error it rolls back.
 */
headrace_error* headrace_incoming_pop(headrace_incoming* load, const headrace_waker* waker,
                                      headrace_batch** batch);
/* In place of popping: the rest of an Arrow load, as a stream that blocks. Commit only if it ends without
 * error. After this call, the load refuses both it and headrace_incoming_pop. */
headrace_error* headrace_incoming_to_arrow(headrace_incoming* load, struct ArrowArrayStream* stream);
/* Tells the client how the host's transaction ended: with `failure`, or else committed. `receipt` may be
 * NULL, and means what it does for headrace_sink's `commit`. Both are only read. */
headrace_error* headrace_incoming_finish(headrace_incoming* load, const headrace_error* failure,
                                         const headrace_receipt* receipt);
/* Fails the load unless it was finished: with HEADRACE_UNKNOWN_OUTCOME if all its batches have come. */
void headrace_incoming_free(headrace_incoming* load);

/* NOLINTEND(readability-identifier-naming) */
#ifdef __cplusplus
}
#endif

#endif /* HEADRACE_H_ */
