#include "assay/harness/protocol/messages.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <concepts>
#include <limits>

namespace assay {
namespace {

using nlohmann::json;

// Each message lists its fields once, for both directions. `Self` is the message, const or not.

template <class Self, class Message>
concept Is = std::same_as<std::remove_const_t<Self>, Message>;

void fields(Is<Request> auto& request, auto field) {
  field("request", request.request);
  field("protocol", request.protocol);
  field("stage", request.stage);
  field("settings", request.settings);
  field("files", request.files);
  field("what", request.what);
  field("windows", request.windows);
  field("asked", request.asked);
  field("top", request.top);
  field("steps", request.steps);
  field("tokens", request.tokens);
  field("depth", request.depth);
  field("generate", request.generate);
}

void fields(Is<MetricDeclaration> auto& metric, auto field) {
  field("name", metric.name);
  field("unit", metric.unit);
  field("better", metric.better);
  field("deterministic", metric.deterministic);
}

void fields(Is<Sketch> auto& sketch, auto field) {
  field("name", sketch.name);
  field("values", sketch.values);
}

void fields(Is<Reply> auto& reply, auto field) {
  field("error", reply.error);
  field("cause", reply.cause);
  field("skipped", reply.skipped);
  field("protocol", reply.protocol);
  field("worker", reply.worker);
  field("settings", reply.settings);
  field("declare", reply.declare);
  field("one_sample", reply.one_sample);
  field("emulator", reply.emulator);
  field("accelerator", reply.accelerator);
  field("metrics", reply.metrics);
  field("ids", reply.ids);
  field("log_probabilities", reply.log_probabilities);
  field("best", reply.best);
  field("sketches", reply.sketches);
  field("ranges", reply.ranges);
  field("profile", reply.profile);
}

template <class T>
concept Message = Is<T, Request> || Is<T, Reply> || Is<T, MetricDeclaration> || Is<T, Sketch>;

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
json write(const T& value) {
  if constexpr (Message<T>) {
    json object = json::object();
    fields(value, [&]<class Field>(const char* name, const Field& field) {
      if (field != Field{}) object[name] = write(field);
    });
    return object;
  } else if constexpr (List<T>) {
    json array = json::array();
    for (const auto& element : value) array.push_back(write(element));
    return array;
  } else {
    return value;
  }
}

template <class T>
void read(const json& from, T& value) {
  if constexpr (Message<T>) {
    const auto& object = from.get_ref<const json::object_t&>();
    fields(value, [&](const char* name, auto& field) {
      const auto found = object.find(name);
      if (found == object.end() || found->second.is_null()) return;
      try {
        read(found->second, field);
      } catch (const json::exception&) {
        throw ProtocolError(std::string("\"") + name + "\" has the wrong type");
      }
    });
  } else if constexpr (List<T>) {
    for (const json& element : from.get_ref<const json::array_t&>()) read(element, value.emplace_back());
  } else if constexpr (Is<T, Numbers>) {
    for (const auto& [key, number] : from.get_ref<const json::object_t&>()) read(number, value[key]);
  } else if constexpr (Is<T, double>) {
    value = from.is_null() ? std::numeric_limits<double>::quiet_NaN() : from.get<double>();
  } else if constexpr (Is<T, int>) {
    const auto number = from.get<double>();
    if (std::abs(number) > std::numeric_limits<int>::max() || number != std::trunc(number))
      throw ProtocolError(from.dump() + " is not a whole number of 32 bits");
    value = static_cast<int>(number);
  } else {
    from.get_to(value);
  }
}

std::string to_line(const json& object) {
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

template <class T>
T from_line(std::string_view line) {
  const json object = json::parse(line, nullptr, false);
  if (!object.is_object()) throw ProtocolError("it is not a JSON object");
  T message;
  read(object, message);
  return message;
}

}  // namespace

std::string encode(const Request& request) { return to_line(write(request)); }
std::string encode(const Reply& reply) { return to_line(write(reply)); }

Request decode_request(std::string_view line) { return from_line<Request>(line); }
Reply decode_reply(std::string_view line) { return from_line<Reply>(line); }

}  // namespace assay
