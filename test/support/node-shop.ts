// The rewards that the purchase contract expects of a game server. examples/java's Shop.java has the same.
export function rewardsFor(tried, finish = () => {}) {
  const given = (result) => ({
    give: (_, { id }) => {
      tried.push(id)
      return result()
    },
  })
  const save = async (transaction, { id }) => {
    await transaction.execute('INSERT INTO coins VALUES (?)', [id])
    tried.push(id)
    await finish()
  }
  const failOnce = async (transaction, purchase) => {
    const first = !tried.includes(purchase.id)
    await save(transaction, purchase)
    if (first) throw new Error('once')
  }
  return new Map(
    Object.entries({
      coins: { save },
      flaky: { save: failOnce },
      sword: given(finish),
      broken: given(() => Promise.reject(new Error('always'))),
      endless: given(() => new Promise(() => {})),
    }),
  )
}
