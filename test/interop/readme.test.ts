// A new user's first project, outside the checkout, made of the samples in the README, docs/java.md and docs/api.md.
import { execFileSync } from 'node:child_process'
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { tempDir } from '../support/basics.ts'
import { launch, overTls } from '../support/relay.ts'
import { BUILD_CLASS_PATH, inCheckout, javaIn, maven, onJava17 } from './java.ts'
import { startJar } from './plugin.ts'

const PLAYER = '069a79f4-44e9-4726-a5be-fca90e38aaf5'

function sample(page, language, marker) {
  const blocks = readFileSync(inCheckout(page), 'utf8').matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))
  const found = [...blocks].find(([, code]) => code.includes(marker))
  if (!found) throw new Error(`${page} has no ${language} sample with "${marker}"`)
  return found[1]
}

/** The arguments of the command in docs/java.md that starts so. */
function typed(start) {
  const line = sample('docs/java.md', 'sh', start)
    .split('\n')
    .find((each) => each.includes(start))
  return line.slice(line.indexOf(start)).replace(/ +#.*/, '').replaceAll("'", '').split(' ').slice(1)
}

async function startProject(plugin = '') {
  const cwd = tempDir()
  const jar = await startJar()
  await jar.ready()
  const [hub, bot] = [await jar.pair('hub'), await jar.pair('discord-bot')]
  copyFileSync(join(hub.folder, 'craftbus.properties'), join(cwd, 'craftbus.properties'))
  const botEnv = { CRAFTBUS_URL: bot.url, CRAFTBUS_TOKEN: bot.token, CRAFTBUS_FINGERPRINT: bot.fingerprint }
  const write = (path, text) => {
    mkdirSync(dirname(join(cwd, path)), { recursive: true })
    writeFileSync(join(cwd, path), text)
  }
  write('pom.xml', sample('docs/java.md', 'xml', '<project>').replace('</plugins>', `${plugin}</plugins>`))
  write('src/main/java/Hub.java', sample('docs/java.md', 'java', 'class Hub'))
  write('bot.mjs', sample('docs/api.md', 'ts', 'discord-bot'))
  mkdirSync(join(cwd, 'node_modules'))
  symlinkSync(inCheckout(''), join(cwd, 'node_modules/craftbus'))
  const lines = sample('README.md', 'java', 'MessageBus bus')
  write('src/main/java/Readme.java', `import dev.craftbus.*; class Readme { void run(String uuid) { ${lines} } }`)

  const talksWithBot = async (javaArgs) => {
    const hub = launch(javaIn(onJava17().JAVA_HOME), javaArgs, { cwd })
    await hub.says('hats is linked')
    await hub.says('chat is linked')
    const env = { ...process.env, ...botEnv }
    const bot = launch(process.execPath, ['bot.mjs'], { cwd, env })
    await hub.says(`discord-bot changed ${PLAYER}`)
    await bot.says(`hub applied ${PLAYER}`)
    const post = JSON.stringify({ channel: 'chat:sync', type: 'say', payload: 'hello' })
    await overTls(jar.port, 'publish', jar.config().link['admin-token'], post)
    await hub.says('says hello')
  }
  return { cwd, write, talksWithBot }
}

const entriesOf = (jar) => execFileSync(join(onJava17().JAVA_HOME, 'bin/jar'), ['tf', jar], { encoding: 'utf8' })

test("on Java 17, the docs' two plugins and Node bot talk through the jar, and its unit test passes", async () => {
  const { cwd, write, talksWithBot } = await startProject()
  write('src/test/java/HubTest.java', sample('docs/java.md', 'java', 'class HubTest'))
  expect(execFileSync('mvn', ['--version'], { env: onJava17(), encoding: 'utf8' })).toContain('Java version: 17')
  await maven(cwd, [...typed('mvn -q compile'), 'test'], onJava17())
  expect(readFileSync(join(cwd, 'target/surefire-reports/HubTest.txt'), 'utf8')).toContain('Tests run: 1, Failures: 0')
  await talksWithBot(typed('java -cp'))
}, 600_000)

test('the installed jar has sources and Javadoc, and runs relocated with only Gson', async () => {
  const [shade] = /<plugin>.*<\/plugin>/s.exec(sample('docs/java.md', 'xml', 'maven-shade-plugin'))
  const { cwd, talksWithBot } = await startProject(shade)
  await maven(cwd, ['package', BUILD_CLASS_PATH, '-Dmdep.outputFile=classpath'], onJava17())
  const jars = readFileSync(join(cwd, 'classpath'), 'utf8').split(delimiter)
  const named = (name) => jars.find((jar) => new RegExp(`/${name}-[^/]+\\.jar$`).test(jar))
  expect(entriesOf(named('craftbus').replace(/\.jar$/, '-sources.jar'))).toContain('dev/craftbus/MessageBus.java')
  expect(entriesOf(named('craftbus').replace(/\.jar$/, '-javadoc.jar'))).toContain('dev/craftbus/MessageBus.html')

  expect(jars.join()).not.toMatch(/slf4j|websocket/i)
  const shaded = join(cwd, 'target/hub-1.jar')
  expect(entriesOf(shaded)).toContain('com/example/myplugin/craftbus/MessageBus.class')
  expect(entriesOf(shaded)).not.toMatch(/^(dev\/craftbus|com\/google|org)\/.*\.class$/m)
  const classPath = ['-cp', [shaded, named('gson')].join(delimiter)]
  await talksWithBot([...classPath, 'Hub'])
}, 600_000)
