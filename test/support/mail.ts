// What mail must do on any database. `open` is as for `leasesContract`.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { numbers, until } from './basics.ts'
import { leasedNetwork } from './leases.ts'

const UUID = '069a79f4-44e9-4726-a5be-fca90e38aaf5'
const BARE = UUID.replaceAll('-', '')

/** `insert` is the statement that docs/mail.md gives to stores. */
export async function mailNetwork(open, kind) {
  const network = await leasedNetwork(open)
  const { db } = network
  const admin = db.connect()
  const docs = readFileSync(new URL('../../docs/mail.md', import.meta.url), 'utf8')
  const [statement] = /^INSERT INTO craftbus_mail .*?;/ms.exec(docs)
  const sql = statement.replace("'wallet'", "'items'").replace("'500'", '?')
  const insert = (key, id, payload, connection = admin) =>
    db.run(connection, kind === 'mysql' ? sql : sql.replace(/ON DUPLICATE.*/s, ''), [key, id, payload])
  const count = async (where = '1') =>
    Number((await db.run(admin, `SELECT COUNT(*) AS n FROM craftbus_mail WHERE ${where}`))[0].n)
  async function listen(server, key = 'alex') {
    const [lease, got] = [await server.acquire(key), []]
    lease.receive((letter) => got.push(letter))
    return { lease, got, payloads: () => got.map(({ payload }) => payload) }
  }
  return { ...network, admin, insert, count, listen }
}

export function mailContract(open, kind) {
  const withMail = (name, body) =>
    test(name, async () => {
      const network = await mailNetwork(open, kind)
      const hub = await network.server('hub', { checkEvery: 100 })
      await hub.acquire('makes the tables')
      await body({ ...network, hub })
    })

  withMail('a key is matched as leases match it, and an id counts once for each key', async (all) => {
    const { hub, insert, count, listen } = all
    const spellings = [UUID, UUID.toUpperCase(), BARE, BARE.toUpperCase()]
    for (const [at, key] of spellings.entries()) {
      await insert(key, `order-${at}`, key)
      await insert(key, 'order-0', 'a repeat')
    }
    const others = ['ÉMILE', 'émile', 'alex ', `${BARE.slice(1)}\n`, BARE.replace('f', 'g')]
    for (const key of others) await insert(key, 'order-0', key)
    const listeners = await Promise.all([BARE, 'Émile', ...others.slice(1), 'alex'].map((key) => listen(hub, key)))
    await until(async () => (await count('done_at IS NULL')) === 0)
    expect(listeners.map(({ payloads }) => payloads())).toEqual([spellings, ...others.map((key) => [key]), []])

    await hub.leases.post(BARE, 'a repeat of a done letter', { id: 'order-1' })
    await hub.leases.post(BARE, 'another id', { id: 'ORDER-1' })
    await until(() => listeners[0].got.length > spellings.length)
    expect(listeners[0].got.slice(spellings.length)).toEqual([{ id: 'ORDER-1', payload: 'another id' }])
  })

  withMail('any text arrives as it was posted, and the table refuses what it cannot deliver', async (all) => {
    const { hub, insert, listen } = all
    const { got, payloads } = await listen(hub)
    const texts = ['', "it's \\ ? 😀\n ", '007', 'a\0b', `${'é'.repeat(32_767)}!`]
    for (const text of texts) await hub.leases.post('alex', text, { id: `${text.slice(0, 20)}😀` })
    await until(() => got.length === texts.length)
    expect([payloads(), got[1].id]).toEqual([texts, `${texts[1]}😀`])
    await expect(async () => insert('alex', 'large', 'é'.repeat(32_768))).rejects.toThrow(/payload_too_large/)
    await expect(async () => insert('alex', '', '1')).rejects.toThrow(/needs_key_and_id/)
  })

  withMail('a backlog arrives in order, a part for each save, across a hand-over', async (all) => {
    const { server, hub, count } = all
    await Promise.all(numbers(1000).map((payload) => hub.leases.post('alex', payload)))
    const got = []
    const game = await server('game')
    const first = await hub.acquire()
    first.receive(({ payload }) => void (got.push(payload) === 300 && first.release()))
    await until(() => hub.ends.length > 0)
    expect(hub.save).toHaveBeenCalledTimes(2)
    ;(await game.acquire()).receive(({ payload }) => got.push(payload))
    await until(async () => (await count('done_at IS NULL')) === 0)
    expect(got).toEqual(numbers(1000))
  })

  withMail('done letters are deleted after 31 days, and waiting ones never', async (all) => {
    const { db, admin, hub, count, listen } = all
    const ago = (days) => new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 19).replace('T', ' ')
    const ids = [...numbers(1200, 'old'), 'recent', 'waiting']
    await Promise.all(ids.map((id) => hub.leases.post('sam', '1', { id })))
    await db.run(admin, "UPDATE craftbus_mail SET posted_at = ?, done_at = ? WHERE id != 'waiting'", [ago(99), ago(32)])
    await db.run(admin, "UPDATE craftbus_mail SET done_at = ? WHERE id = 'recent'", [ago(30)])
    await db.run(admin, "UPDATE craftbus_mail SET posted_at = ? WHERE id = 'waiting'", [ago(999)])
    await listen(hub)
    await hub.leases.post('alex', '1')
    await until(async () => (await count("id LIKE 'old%'")) === 0)
    expect(await count("`key` = 'sam'")).toBe(2)
  })

  withMail('tryAcquire leaves an owner that is off the bus in peace, and gives a free lease', async (all) => {
    const { server, hub } = all
    const [game, lease] = [await server('game'), await hub.acquire()]
    hub.path.block()
    expect(await game.leases.tryAcquire('alex')).toBeUndefined()
    hub.path.resume()
    await Object.assign(lease, { value: 'sword' }).release()
    expect([(await game.leases.tryAcquire('alex')).value, hub.ends]).toEqual(['sword', ['released']])
  })

  test('a table of format 1 opens: its waiting letters arrive, and its done ids still count', async () => {
    const { db, admin, server, listen } = await mailNetwork(open, kind)
    const fixture = readFileSync(new URL(`../fixtures/mail-1-${kind}.sql`, import.meta.url), 'utf8')
    for (const statement of fixture.trim().split(';\n')) await db.run(admin, statement)
    const hub = await server('hub')
    for (const id of ['order-1', 'order-3']) await hub.leases.post(UUID, 'new', { id })
    const { got } = await listen(hub, UUID)
    await until(() => got.length > 1)
    expect(got).toEqual([
      { id: 'order-2', payload: 'Zoë' },
      { id: 'order-3', payload: 'new' },
    ])
  })
}
