// What connectors ask about the cluster and its tables before they load.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/clock.h"
#include "http/routes.h"
#include "wire/address.h"

namespace headrace::http {
namespace {

// The nearest of Doris's types.
std::string_view DorisTypeOf(const arrow::DataType& type) {
  using arrow::Type;
  constexpr std::pair<Type::type, std::string_view> kNames[] = {
      {Type::BOOL, "BOOLEAN"},  {Type::INT8, "TINYINT"},         {Type::INT16, "SMALLINT"},
      {Type::INT32, "INT"},     {Type::INT64, "BIGINT"},         {Type::UINT8, "SMALLINT"},
      {Type::UINT16, "INT"},    {Type::UINT32, "BIGINT"},        {Type::UINT64, "LARGEINT"},
      {Type::FLOAT, "FLOAT"},   {Type::DOUBLE, "DOUBLE"},        {Type::DECIMAL128, "DECIMAL128"},
      {Type::DATE32, "DATEV2"}, {Type::TIMESTAMP, "DATETIMEV2"}, {Type::LIST, "ARRAY"},
      {Type::MAP, "MAP"},       {Type::STRUCT, "STRUCT"}};
  for (const auto& [id, name] : kNames) {
    if (id == type.id()) return name;
  }
  return "STRING";
}

std::string DescribeColumn(const arrow::Field& column) {
  JsonObject json;
  json.Add("name", column.name()).Add("type", DorisTypeOf(*column.type()));
  if (const auto* const decimal = dynamic_cast<const arrow::DecimalType*>(column.type().get()))
    json.Add("precision", decimal->precision()).Add("scale", decimal->scale());
  return json.Add("comment", "").Add("aggregation_type", "").Literal();
}

// The envelope of Doris's answers.
Response WithData(JsonObject& data) {
  return JsonObject()
      .Add("msg", "success")
      .Add("code", 0)
      .AddLiteral("data", data.Literal())
      .Add("count", 0)
      .Finish();
}

// The server as the client has reached it. Any server takes any load, so it names only itself.
wire::Address OwnAddress(const Exchange& exchange) {
  const std::string host(HostOf(exchange.service, exchange.request));
  const absl::StatusOr<wire::Address> with_port = wire::Address::Parse(host);
  return with_port.value_or(wire::Address{host, exchange.service.gate.tls() ? 443 : 80});
}

}  // namespace

Async<Response> GetSchema(const Exchange& exchange, const std::string& db, const std::string& table) {
  HEADRACE_CO_ASSIGN_OR_RETURN(const std::string name, TableNameOf(db, table));
  HEADRACE_CO_RETURN_IF_ERROR(exchange.Authorize(name));
  const absl::Time deadline = SteadyNow() + exchange.service.options.stall_timeout;
  const absl::StatusOr<TableInfoPtr> info =
      co_await exchange.service.tables.Describe(exchange.fiber, name, deadline);
  if (absl::IsNotFound(info.status())) co_return ErrorResponse(404, MessageOf(info.status()));
  HEADRACE_CO_RETURN_IF_ERROR(info.status());

  std::vector<std::string> columns;
  for (const auto& column : (*info)->schema().fields()) columns.push_back(DescribeColumn(*column));
  co_return WithData(JsonObject()
                         .Add("status", 200)
                         .Add("keysType", (*info)->has_key() ? "UNIQUE_KEYS" : "DUP_KEYS")
                         .AddLiteral("properties", "[" + absl::StrJoin(columns, ", ") + "]"));
}

Response GetBackends(const Exchange& exchange) {
  const wire::Address address = OwnAddress(exchange);
  JsonObject backend;
  backend.Add("ip", address.host).Add("http_port", address.port).AddLiteral("is_alive", "true");
  return WithData(JsonObject().AddLiteral("backends", "[" + backend.Literal() + "]"));
}

Response GetNodes(const Exchange& exchange) {
  const std::string address = OwnAddress(exchange).ToString();
  // StarRocks's SDK wants both, even if it loads over HTTP.
  const std::string nodes = JsonObject().Add("http", address).Add("brpc", address).Literal();
  return JsonObject()
      .Add("status", "OK")
      .Add("code", "0")
      .Add("message", "OK")
      .AddLiteral("nodes", nodes)
      .Finish();
}

}  // namespace headrace::http
