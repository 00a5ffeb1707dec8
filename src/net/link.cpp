#include "net/link.hpp"
