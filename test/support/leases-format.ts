// Later releases must go on reading the table that 0.3.0 made. `open` is as for `leasesContract`.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { leasedNetwork } from './leases.ts'

const UUID = '069a79f4-44e9-4726-a5be-fca90e38aaf5'

export function leasesFormat(open, kind) {
  test("0.3.0's table opens, its tokens go on rising, and a dead owner's row is taken over", async () => {
    const { db, server, stored } = await leasedNetwork(open)
    const admin = db.connect()
    const fixture = readFileSync(new URL(`../fixtures/leases-0.3-${kind}.sql`, import.meta.url), 'utf8')
    for (const statement of fixture.trim().split(';\n')) await db.run(admin, statement)
    const rows = async () =>
      (await db.run(admin, 'SELECT * FROM craftbus_leases ORDER BY name, `key`')).map(
        ({ name, key, owner, token, ticket }) => `${name} ${key} ${owner} ${token} ${ticket}`,
      )

    const hub = await server('hub', { takeOverAfter: 100 })
    const leases = [await hub.acquire('Zoë'), await hub.acquire(UUID)]
    expect(await rows()).toEqual([
      `homes ${UUID} survival 2 2`,
      `items ${UUID} hub 4294967299 4294967299`,
      'items zoë hub 8 8',
    ])
    expect(hub.logger.lines).toEqual([expect.stringContaining(`Took the items of ${UUID} over from survival`)])
    for (const lease of leases) await Object.assign(lease, { value: 'sword' }).release()
    expect([await stored('Zoë'), await stored(UUID)]).toEqual(['sword', 'sword'])
  })
}
