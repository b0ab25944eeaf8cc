headrace_library(http
  SOURCES
    body.cc
    body_decoder.cc
    body_transform.cc
    connection.cc
    feed.cc
    fiber.cc
    http_server.cc
    labels.cc
    load_options.cc
    metrics.cc
    new_columns.cc
    report.cc
    request.cc
    response.cc
    routes.cc
    service.cc
    stream_load.cc
    table_cache.cc
    table_info.cc
    transact.cc
    transactions.cc
    upload.cc
  PUBLIC headrace::server
  PRIVATE headrace::pipeline headrace::wire Boost::headers)
