package redisguard_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/redisguard/internal/servertest"
)

const (
	module = "example.com/redisguard"
	source = "."
)

func TestTheREADMEsExampleRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	proxy := t.TempDir()
	version := publish(t, proxy)
	t.Run("from a module archive", func(t *testing.T) {
		installAndRun(t, newApplication(t), proxy, "go get "+module+"@"+version+" && go mod tidy")
	})
	t.Run("from a clone", func(t *testing.T) {
		// A repository of its own, so that what is not yet committed is tested too.
		origin, app := t.TempDir(), newApplication(t)
		check(t, os.CopyFS(filepath.Join(origin, "clients/go"), os.DirFS(source)))
		run(t, origin, nil, "git init -q && git add . && git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm test")
		run(t, filepath.Dir(app), nil, "git clone -q file://"+origin+" redis-guard")
		// Under the archive's version, -trimpath spares a second compilation.
		installAndRun(t, app, t.TempDir(), "go mod edit -require "+module+"@"+version+"\n"+block(t, "sh"))
	})
}

// newApplication makes a service that uses go-redis already.
func newApplication(t *testing.T) string {
	app := filepath.Join(t.TempDir(), "shop")
	check(t, os.Mkdir(app, 0o755))
	check(t, os.WriteFile(filepath.Join(app, "main.go"), []byte(block(t, "go")), 0o644))
	run(t, source, []string{"APP=" + app}, `cp go.mod go.sum "$APP" && go -C "$APP" mod edit -module shop`)
	return app
}

func installAndRun(t *testing.T, app, proxy, install string) {
	env := []string{
		"GOPROXY=file://" + proxy + "," + strings.TrimSpace(run(t, app, nil, "go env GOPROXY")),
		"GONOSUMDB=" + module,
		"REDIS_ADDR=" + servertest.Start(t).Address,
	}
	run(t, app, env, install)
	if got, want := run(t, app, env, "go run ."), block(t, "text"); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

// publish writes the module as a proxy serves it. The version is its hash, since Go caches a version for ever.
func publish(t *testing.T, proxy string) (version string) {
	files, hash := map[string][]byte{}, sha256.New()
	check(t, fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if _, isLacking := os.Stat(filepath.Join(source, name, "go.mod")); isLacking == nil && name != "." {
			return fs.SkipDir // It is a module of its own.
		}
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(source, name))
			hash.Write(append([]byte(name), files[name]...))
		}
		return err
	}))
	version = fmt.Sprintf("v0.0.0-test%x", hash.Sum(nil)[:8])
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(module + "@" + version + "/" + name)
		check(t, err)
		_, err = file.Write(content)
		check(t, err)
	}
	check(t, archive.Close())
	folder := filepath.Join(proxy, module, "@v")
	check(t, os.MkdirAll(folder, 0o755))
	for name, content := range map[string][]byte{
		version + ".zip": packed.Bytes(), version + ".mod": files["go.mod"], version + ".info": fmt.Appendf(nil, `{"Version":%q}`, version),
	} {
		check(t, os.WriteFile(filepath.Join(folder, name), content, 0o644))
	}
	return version
}

// block returns the README's first block in a language.
func block(t *testing.T, language string) string {
	readme, err := os.ReadFile(filepath.Join(source, "README.md"))
	check(t, err)
	_, rest, _ := strings.Cut(string(readme), "```"+language+"\n")
	text, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatal("the README has no block of ", language)
	}
	return text
}

func run(t *testing.T, dir string, env []string, script string) string {
	var complaints strings.Builder
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &complaints)
	}
	return string(output)
}
