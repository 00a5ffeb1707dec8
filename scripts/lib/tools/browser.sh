# A real browser, for the tests of the report's page.
# shellcheck shell=bash

have chromium || apt_install chromium fonts-liberation
