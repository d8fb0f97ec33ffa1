#pragma once

#include <string_view>

namespace assay {

// The files of report/page/, and Chart.js. The build writes these functions.

std::string_view page_body();
std::string_view page_style();
std::string_view chart_library();
std::string_view model_script();
std::string_view elements_script();
std::string_view problems_script();
std::string_view heat_map_script();
std::string_view charts_script();
std::string_view devices_script();
std::string_view main_script();

}  // namespace assay
