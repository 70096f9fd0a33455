// When a lease gets its letters, and which save stores what. test/support/mail.ts has what depends on the database.
import { expect, vi } from 'vitest'
import { deferred, pause } from '../../src/base/timing.ts'
import { numbers } from '../support/basics.ts'
import { follow, NEVER, scenario } from '../support/lease-scenario.ts'

class Purse {
  #coins
  constructor(coins) {
    this.#coins = coins
  }
  get coins() {
    return this.#coins
  }
  set coins(next) {
    this.#coins = next
  }
}

/** Everyone starts with 100 coins. A save reads the value only once `bank.stall` has resolved. */
const withWallets = (name, body) =>
  scenario(name, async (all) => {
    const { pass, database, stored, server } = all
    const insert = (payload, key = 'alex') =>
      database.run("INSERT INTO craftbus_mail (name, `key`, id, payload) VALUES ('items', ?, hex(randomblob(8)), ?)", [
        key,
        payload,
      ])
    const waiting = () =>
      database.run("SELECT `key` || ' ' || payload FROM craftbus_mail WHERE done_at IS NULL ORDER BY seq").flat()
    function open(id, { make = (coins) => ({ coins }), ...options } = {}) {
      const save = vi.fn(async (transaction, key, value) => {
        await self.stall
        const { coins } = value
        transaction.onCommit(() => stored.set(key, coins))
      })
      const self = server(id, { load: (_, key) => make(stored.get(key) ?? 100), save, ...options })
      async function join(handler = undefined) {
        const arrival = self.acquire()
        while (arrival.state === 'waiting') await pass(1)
        const { lease } = arrival
        const credit = ({ payload }) => Object.assign(lease.value, { coins: lease.value.coins + Number(payload) })
        lease.receive((letter) => self.got.push(letter.payload) && (handler ?? credit)(letter, credit))
        return lease
      }
      return Object.assign(self, { save, join, got: [] })
    }
    const bank = open('bank')
    await pass(100)
    await body({ ...all, open, bank, insert, waiting, coins: () => stored.get('alex') })
  })

withWallets('a post reaches an online player at once, and is saved unasked', async (all) => {
  const { pass, bank, game, coins, waiting } = all
  await bank.join()
  for (const [poster, total] of [
    [game, 105],
    [bank, 110],
  ]) {
    void poster.leases.post('ALEX', '5')
    await pass(100)
    expect([coins(), waiting()]).toEqual([total, []])
  }
})

withWallets('a join gets what waits without a check, in order, on a first visit and a later one', async (all) => {
  const { pass, open, insert, coins } = all
  const slow = open('slow', { checkEvery: 60_000 })
  for (const total of [106, 112]) {
    for (const payload of ['3', '1', '2']) insert(payload)
    const lease = await slow.join()
    await pass(100)
    expect([slow.got.splice(0), coins()]).toEqual([['3', '1', '2'], total])
    void lease.release()
    await pass(100)
  }
})

withWallets('a post during a switch reaches the new server without a check', async (all) => {
  const { pass, open, bank, game, coins } = all
  await bank.join()
  bank.stall = pause(300)
  void pause(100).then(() => game.leases.post('alex', '5'))
  await open('slow', { checkEvery: 60_000 }).join()
  await pass(100)
  expect([bank.got, coins()]).toEqual([[], 105])
})

for (const checkEvery of [50, 1000])
  withWallets(`a plain INSERT arrives within two checks of ${checkEvery} ms, with the relay down`, async (all) => {
    const { pass, relay, open, insert } = all
    const server = open('own', { checkEvery })
    await server.join()
    relay.kill()
    for (const [at, payload] of numbers(5).entries()) {
      await pass(170)
      insert(payload)
      await pass(2 * checkEvery)
      expect(server.got).toEqual(numbers(at + 1))
    }
  })

withWallets('a letter that was applied and not saved is given again to the next owner', async (all) => {
  const { pass, open, bank, insert, coins } = all
  insert('5')
  bank.stall = NEVER
  await bank.join()
  await pass(100)
  bank.kill()
  await open('next').join()
  await pass(100)
  expect([bank.got, coins()]).toEqual([['5'], 105])
})

const VALUES = {
  'plain data': {},
  "an instance of the user's class": { make: (coins) => new Purse(coins) },
}
for (const [kind, options] of Object.entries(VALUES)) {
  const changes = {
    applied: ({ game }) => game.leases.post('alex', '-5'),
    posted(_, lease) {
      lease.post('sam', '5')
      lease.value.coins -= 5
    },
  }
  for (const [how, change] of Object.entries(changes))
    withWallets(
      `a letter that is ${how} during a save of ${kind} is in that save wholly or not at all`,
      async (all) => {
        const { pass, open, coins, waiting } = all
        const server = open('own', options)
        const lease = await server.join()
        server.stall = pause(500)
        const saved = lease.save().then(() => server.kill())
        await pass(100)
        void change(all, lease)
        await pass(1000)
        await saved
        const inThePost = waiting().reduce((sum, row) => sum + Number(row.split(' ')[1]), 0)
        expect(coins() + inThePost).toBe(how === 'applied' ? 95 : 100)
      },
    )
}

withWallets('a lease of plain data that never stops posting is still saved', async ({ pass, bank, waiting }) => {
  const lease = await bank.join()
  for (let turn = 0; turn < 50; turn++) {
    lease.post('sam', '1')
    lease.value.coins--
    void lease.save()
    await pass(2)
  }
  expect(waiting().length).toBeGreaterThan(10)
})

for (const reads of ['first', 'last'])
  withWallets(`a letter that comes while a slow source runs, which reads ${reads}, counts once`, async (all) => {
    const { pass, bank, game, coins, waiting } = all
    const lease = await bank.join()
    lease.source(async () => {
      const first = { ...lease.value }
      await pause(500)
      return reads === 'first' ? first : { ...lease.value }
    })
    const sums = []
    void lease.save().then(() => sums.push(coins() + 5 * waiting().length))
    void pause(100).then(() => game.leases.post('alex', '5'))
    await pass(5000)
    void lease.release()
    await pass(1000)
    expect([sums, coins()]).toEqual([[105], 105])
  })

for (const call of ['save', 'release'])
  withWallets(`a handler may call ${call}, which then has its letter`, async (all) => {
    const { pass, bank, insert, coins, waiting } = all
    insert('5')
    const seen = []
    const lease = await bank.join((letter, credit) => {
      credit(letter)
      void lease[call]().then(() => seen.push(coins(), waiting()))
    })
    bank.save.mockImplementationOnce(bank.save.getMockImplementation()).mockRejectedValue(new Error('only one'))
    await pass(200)
    expect(seen).toEqual([105, []])
    bank.kill()
  })

withWallets('no letter is handed over after the final snapshot, and none can be posted', async (all) => {
  const { pass, bank, insert, coins, waiting } = all
  for (const payload of ['1', '2']) insert(payload)
  const lease = await bank.join((letter, credit) => credit(letter) && void lease.release())
  await pass(3000)
  expect([bank.got, coins(), waiting()]).toEqual([['1'], 101, ['alex 2']])
  expect(() => lease.post('sam', '1')).toThrow(expect.objectContaining({ code: 'LEASE_LOST' }))
})

scenario('a change after the final snapshot is not saved, whose post was refused', async (all) => {
  const { pass, stored, server } = all
  const arrival = server('own', { load: () => ({ coins: 100 }) }).acquire()
  await pass(100)
  void arrival.lease.release()
  arrival.lease.value.coins -= 5
  await pass(100)
  expect(stored.get('alex')).toEqual({ coins: 100 })
})

withWallets('a payment is stored by the next save and no sooner, and only once if answers are lost', async (all) => {
  const { pass, bank, coins, waiting } = all
  const lease = await bank.join()
  lease.post('Sam', '5')
  lease.value.coins -= 5
  bank.save.mockRejectedValueOnce(new Error('disk full'))
  void lease.save()
  await pass(3000)
  expect([coins(), waiting()]).toEqual([undefined, []])
  bank.onAnswer = (sql) => sql === 'COMMIT' && Promise.reject(new Error('reset'))
  void lease.save()
  await pass(100)
  bank.onAnswer = undefined
  void lease.save()
  await pass(100)
  expect([coins(), waiting()]).toEqual([95, ['sam 5']])
})

withWallets("a payment's receiver is told at once", async ({ pass, open, game, coins }) => {
  await open('slow', { checkEvery: 60_000 }).join()
  const [payer] = await game.hold(['sam'])
  payer.post('alex', '5')
  void payer.release()
  await pass(200)
  expect(coins()).toBe(105)
})

withWallets('a save that fails after a letter is tried again, and later letters wait in the table', async (all) => {
  const { pass, bank, insert, coins } = all
  const working = bank.save.getMockImplementation()
  bank.save.mockRejectedValue(new Error('disk full'))
  insert('1')
  await bank.join()
  await pass(100)
  insert('2')
  await pass(120_000)
  expect(bank.got).toEqual(['1'])
  expect(bank.save.mock.calls.length).toBeLessThan(20)
  bank.save.mockImplementation(working)
  await pass(32_000)
  expect([bank.got, coins()]).toEqual([['1', '2'], 103])
})

withWallets('a letter that is left is offered at each check, costs no query, and holds up no other', async (all) => {
  const { pass, bank, insert, coins, waiting } = all
  let isFull = true
  for (const payload of ['50', '1']) insert(payload)
  await bank.join((letter, credit) => !(isFull && letter.payload === '50') && credit(letter))
  await pass(500)
  const queries = []
  bank.onAnswer = (sql) => void queries.push(sql)
  await pass(5000)
  expect([bank.got, coins(), queries.length]).toEqual([['50', '1', ...Array(5).fill('50')], 101, 5])
  isFull = false
  await pass(1100)
  expect([coins(), waiting()]).toEqual([151, []])
})

withWallets('letters that an admin withdraws are offered no more, and one in their place arrives', async (all) => {
  const { pass, database, bank, insert } = all
  for (const payload of ['1', '2']) insert(payload)
  await bank.join(() => false)
  await pass(500)
  database.run('DELETE FROM craftbus_mail')
  insert('3')
  bank.got.length = 0
  await pass(2000)
  expect(bank.got).toEqual(['3', '3'])
})

withWallets('a letter whose handler throws is logged, blocks nothing, and waits for another handler', async (all) => {
  const { pass, bank, insert, coins, waiting } = all
  for (const payload of ['poison', '1']) insert(payload)
  const lease = await bank.join((letter, credit) => credit({ payload: JSON.parse(letter.payload) }))
  await pass(10_000)
  expect([bank.got, coins(), waiting()]).toEqual([['poison', '1'], 101, ['alex poison']])
  expect(bank.logger.lines).toEqual([
    expect.stringMatching(/The handler of the letter \w+ for the items of alex failed/),
  ])
  lease.receive(() => {})
  await pass(100)
  expect(waiting()).toEqual([])
})

withWallets('past 10,000 letters that are left, the rest stay in the table', async (all) => {
  const { pass, database, bank } = all
  database.run(`INSERT INTO craftbus_mail (name, \`key\`, id, payload) WITH RECURSIVE n (i) AS
    (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10500) SELECT 'items', 'alex', i, i FROM n`)
  await bank.join(() => false)
  await pass(1500)
  expect(new Set(bank.got).size).toBe(10_000)
  expect(bank.logger.lines).toEqual([expect.stringContaining('10000 letters for the items of alex are not applied')])
})

withWallets('posts are stored in the order of the calls, once each though an answer is lost', async (all) => {
  const { pass, game, waiting } = all
  const lost = vi.fn().mockRejectedValueOnce(new Error('reset'))
  game.onAnswer = (sql) => sql.startsWith('INSERT INTO craftbus_mail') && lost()
  const posts = follow(Promise.all(numbers(1500).map((payload) => game.leases.post('alex', payload))))
  const closed = follow(game.leases.close().then(waiting))
  await pass(1000)
  expect([posts.state, closed.lease]).toEqual(['done', numbers(1500, 'alex ')])
  await expect(game.leases.post('alex', '1')).rejects.toMatchObject({ code: 'CLOSED' })
})

withWallets('a post that the database keeps failing says that it may have been stored', async (all) => {
  const { pass, database, game } = all
  await game.hold(['sam'])
  database.failing = 1
  const post = follow(game.leases.post('alex', '1'))
  await pass(2000)
  expect(post).toMatchObject({ state: 'SAVE_UNKNOWN', message: expect.stringContaining('may or may not') })
})

withWallets('bad letters and handlers, and too many letters, are refused with the cause', async ({ bank }) => {
  const [lease, { leases }] = [await bank.join(), bank]
  expect(() => lease.receive(async () => {})).toThrow(/cannot be async/)
  expect(() => lease.post('', '1')).toThrow(/key must be text/)
  for (const payload of [5, undefined, '\ud800', 'é'.repeat(32_768)])
    await expect(leases.post('alex', payload)).rejects.toThrow(/payload must be text of 0 to 65535 bytes/)
  for (const id of ['', 7, 'x'.repeat(256)])
    await expect(leases.post('alex', '1', { id })).rejects.toThrow(/id must be text of 1 to 255 bytes/)
  for (const payload of numbers(10_000)) lease.post('sam', payload)
  expect(() => lease.post('sam', '1')).toThrow("10000 letters are already waiting for this lease's next save")
  const large = 'x'.repeat(65_535)
  for (const id of numbers(257)) void leases.post('sam', large, { id })
  await expect(leases.post('sam', '1')).rejects.toThrow('257 letters are already waiting to be stored')
  bank.kill()
})

withWallets('work that a handler starts is not waited for, and its failure is logged', async (all) => {
  const { pass, bank, insert, waiting } = all
  const work = deferred()
  insert('1')
  await bank.join(() => work.promise)
  await pass(100)
  expect(waiting()).toEqual([])
  work.reject(new Error('no such command'))
  await pass(1)
  expect(bank.logger.has('The work that was started for the letter')).toBe(true)
})
