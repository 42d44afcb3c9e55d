#pragma once

#include <sstream>
#include <string>

#include "heatsink/base/text.h"
#include "heatsink/report/histogram.h"

namespace heatsink::stats {

// The value is printable already, so it has no line break.
inline std::string label(std::string_view name, std::string_view value) {
  std::string text = concat({name, "=\""});
  for (const char c : value) text += c == '\\' || c == '"' ? std::string{'\\', c} : std::string{c};
  return text + '"';
}

// Writes Prometheus's text format.
class Exposition {
 public:
  Exposition() { out_.precision(15); }

  // A name that ends in _total is a counter's.
  Exposition& family(std::string_view name, std::string_view help, std::string_view type = "") {
    name_ = concat({"heatsink_", name});
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    out_ << "# HELP " << name_ << ' ' << help << "\n# TYPE " << name_ << ' ' << type << '\n';
    return *this;
  }

  template <typename Number>
  void sample(Number value, const std::string& labels = "", std::string_view suffix = "") {
    out_ << name_ << suffix << (labels.empty() ? "" : '{' + labels + '}') << ' ' << value << '\n';
  }

  void sample(const report::Histogram& histogram, const std::string& labels = "") {
    uint64_t count = 0;
    for (size_t i = 0; i < histogram.buckets.size(); ++i) {
      const std::string bound =
          i + 1 < histogram.buckets.size() ? std::to_string(to_seconds(Micros(1 << i))) : "+Inf";
      sample(count += histogram.buckets[i],
             concat({labels, labels.empty() ? "" : ",", label("le", bound)}), "_bucket");
    }
    sample(to_seconds(histogram.sum), labels, "_sum");
    sample(count, labels, "_count");
  }

  std::string text() const { return out_.str(); }

 private:
  std::ostringstream out_;
  std::string name_;
};

}  // namespace heatsink::stats
