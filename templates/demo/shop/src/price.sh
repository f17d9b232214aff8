# total CENTS COUNT
total() {
  echo $(($1 * $2))
}

# discounted CENTS PERCENT
discounted() {
  echo $(($1 / 100 * (100 - $2)))
}
