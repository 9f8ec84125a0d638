// Errors, and the other text that comes from a server, as Python objects.

#include "sdk/python/native/bindings.h"

namespace crowfly::python {
namespace {

PyObject* error_type = nullptr;

nb::str checked(PyObject* text) {
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

nb::str latin_text(std::string_view text) {
  return checked(PyUnicode_DecodeLatin1(text.data(), static_cast<Py_ssize_t>(text.size()), nullptr));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::gpu) return PyErr_SetObject(PyExc_RuntimeError, lenient_text(error.what()).ptr());
    PyErr_SetObject(error_type, error_object(error).ptr());
  }
}

}  // namespace

nb::str lenient_text(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::dict header_dict(const std::map<std::string, std::string>& headers) {
  nb::dict result;
  for (const auto& [name, value] : headers) result[latin_text(name)] = latin_text(value);
  return result;
}

nb::object error_object(const Error& error) {
  const Error::Reply none;
  const Error::Reply& reply = error.reply() != nullptr ? *error.reply() : none;
  nb::object object = nb::handle(error_type)(lenient_text(error.what()));
  object.attr("kind") = error.kind();
  object.attr("code") = lenient_text(error.code());
  object.attr("http_status") = error.http_status();
  object.attr("headers") = header_dict(reply.headers);
  object.attr("body") = nb::bytes(reply.body.data(), reply.body.size());
  return object;
}

void bind_errors(nb::module_& module) {
  nb::enum_<ErrorKind>(module, "ErrorKind")
      .value("service", ErrorKind::service)
      .value("network", ErrorKind::network)
      .value("outcome_unknown", ErrorKind::outcome_unknown)
      .value("invalid_argument", ErrorKind::invalid_argument)
      .value("protocol", ErrorKind::protocol)
      .value("no_direct_path", ErrorKind::no_direct_path)
      .value("device", ErrorKind::device)
      .value("corrupt", ErrorKind::corrupt)
      .value("expired", ErrorKind::expired)
      .value("file", ErrorKind::file)
      .value("cancelled", ErrorKind::cancelled);
  error_type = PyErr_NewException("crowfly._native.Error", nullptr, nullptr);
  if (error_type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(translate);
}

}  // namespace crowfly::python
