. ./src/price.sh

check() {
  got=$($1)
  [ "$got" = "$2" ] && echo "ok    $1" && return
  echo "FAIL  $1 gives $got, not $2"
  exit 1
}

check "total 250 3" 750
check "discounted 1999 10" 1799
