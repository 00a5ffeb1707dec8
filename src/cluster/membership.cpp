#include "cluster/membership.hpp"
