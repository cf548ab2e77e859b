package engine

// This file connects a Broker to what its operator sees: the admin server, the metrics, the
// monitor, bans, users and the report of disallowed characters.

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	bridgeoptions "github.com/weirmq/weir/engine/internal/egress/bridge/options"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
	"github.com/weirmq/weir/engine/internal/ops/admin"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
	"github.com/weirmq/weir/engine/internal/ops/disallowed"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/internal/ops/monitor"
)

func (b *Broker) serveAdmin() {
	listener := b.listeners.Admin.Listener
	if listener == nil {
		return
	}
	var secure *tls.Config
	if b.listeners.Admin.Address.TLS {
		secure = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return b.loaded.Load().access.AdminTLS, nil }}
	}
	b.admin = admin.Serve(listener, secure, b.metrics, b.logger)
	if b.current.Cluster.Process != nil {
		b.admin.ExplainUnready(func() string { return "this node is waiting for its cluster, or recovering" })
	}
}

// serveAPI opens the admin API of a broker that has recovered, also to the other nodes of its cluster.
func (b *Broker) serveAPI(cfg *Config) error {
	startedAt := time.Now().UTC()
	b.whole = clustered.New(clustered.Own{
		Operator: b.operator, Accounts: b.accounts, Bridges: b.bridges, Webhooks: b.webhooks, Node: b.node, Syncs: b.metrics.Syncs, StartedAt: startedAt,
	})
	b.monitor.EndBans(b.whole.ExpireBans, b.logger)
	target := admin.Broker{Whole: b.whole, Operator: b.operator, Accounts: b.accounts, Tokens: b.tokens, Store: b.store, Webhooks: b.webhooks, About: admin.About{
		Version: cfg.version(), StartedAt: startedAt, Shards: cfg.Shards, Sync: cfg.Store.Sync,
		Listeners: b.listeners.Names(),
	}}
	if b.node != nil {
		b.metrics.AttachNode(b.node)
		admin.ServePeers(target, b.metrics, b.logger)
	}
	if b.admin == nil {
		return nil
	}
	var kept string
	if b.log.OnDisk() {
		target.Dir = cfg.Store.Dir
	}
	if target.Dir != "" && cfg.Admin.Token == "" {
		var err error
		kept, err = admintoken.Keep(target.Dir)
		if err != nil {
			return fmt.Errorf("keeping the admin token: %w; mend that, or set admin.token", err)
		}
	}
	target.Token = func() string { return cmp.Or(admintoken.Clean(b.loaded.Load().adminToken), kept) }
	target.Reload = func() ([]string, error) {
		if cfg.OnReload != nil {
			return cfg.OnReload(b)
		}
		return b.Reload(func() (Config, error) { return b.current, nil })
	}
	b.admin.Attach(target)
	if b.node != nil {
		b.admin.ExplainUnready(b.whole.WhyUnready)
	}
	return nil
}

// stopAPI ends the API's requests, which need the shards and the store.
func (b *Broker) stopAPI() {
	if b.admin != nil {
		b.admin.Detach()
	}
	b.whole.Close()
}

func (b *Broker) setReady(ready bool) {
	ready = ready && !b.stopping()
	b.metrics.SetReady(ready)
	if b.admin != nil {
		b.admin.SetReady(ready)
	}
}

func (b *Broker) closeAdmin() {
	if b.admin != nil {
		b.admin.Close()
	}
}

func (b *Broker) startMonitor(cfg *Config) {
	options := monitor.Options{Hub: b.hub, Operator: b.operator, Expiries: &b.expiries, Logger: b.logger, SysInterval: cfg.Sys.Interval, Version: cfg.version()}
	if b.admin != nil {
		options.Metrics = b.metrics
	}
	b.monitor = monitor.Start(options)
}

// describe tells the metrics of the settings that are in force.
func (b *Broker) describe(cfg *Config) {
	files := b.loaded.Load()
	if cfg.Cluster.Process != nil && files.digests == nil { // a node that rejoins may have other files on disk by now
		files.digests = cfg.digests()
	}
	if b.node != nil {
		b.node.Describe(files.digests)
	}
	b.metrics.Describe(metrics.Settings{
		Version: cfg.version(), Listeners: b.listeners.Names(),
		Users:          b.loaded.Load().access.Rules.Directory,
		Sessions:       slices.Clone(cfg.Metrics.Sessions),
		Remote:         b.loaded.Load().access.Rules.Counts,
		Expiries:       b.watchExpiries(cfg),
		MaxConnections: int64(cfg.serverSettings(b.loaded.Load().listeners).MaxConnections),
		MaxQueueMemory: cfg.Limits.MaxQueueMemory, MaxInputMemory: cfg.Limits.MaxInputMemory, MaxSessionMemory: cfg.Limits.MaxSessionMemory,
		MaxOffline:  int64(cfg.Session.MaxOffline),
		MaxRetained: int64(cfg.Retained.MaxMessages), MaxRetainedBytes: cfg.Retained.MaxBytes,
		MaxStoreBytes: cfg.Store.MaxBytes, MinFree: cfg.Store.MinFree,
	})
}

// watchExpiries takes up the files that have just been read, and warns of them at once.
func (b *Broker) watchExpiries(cfg *Config) []certs.Expiry {
	files := b.loaded.Load().access
	files.LogMissingLists(b.logger)
	expiries := certs.Latest(append(files.Expiries(), bridgeoptions.Expiries(cfg.bridgeOptions())...))
	b.expiries.Replace(expiries)
	b.expiries.Report(b.logger, time.Now())
	return expiries
}

// restoreBansAndTokens comes before the store is started.
func (b *Broker) restoreBansAndTokens() (err error) {
	b.conns.Bans, b.tokens = bans.NewList(b.store.Saver(record.BanObject)), admintoken.NewSet(b.store.Saver(record.TokenObject))
	restorers := map[record.ObjectKind]func(string, []byte) error{record.BanObject: b.conns.Bans.Restore, record.TokenObject: b.tokens.Restore}
	readErr := b.store.Objects(func(o record.Object) {
		if restore := restorers[o.Kind]; restore != nil && err == nil {
			err = restore(o.Name, o.Value)
		}
	})
	return cmp.Or(readErr, err)
}

var (
	// ErrNotConnected is returned by [Broker.Disconnect] for a client id that has no connection.
	ErrNotConnected = errors.New("no client is connected with this id")
	// ErrNoBan is wrapped by the error of [Broker.Unban] for an id that no ban in force has.
	ErrNoBan = bans.ErrNoBan
)

// Disconnect closes a client's connection as if it had been lost: its will is published, and a
// persistent session stays. The client may come back at once; [Broker.Ban] keeps it out. In a cluster
// the client may be on any node.
//
// It waits for the event loops, so a hook that runs on one must not call it, nor Ban or Unban.
func (b *Broker) Disconnect(clientID string) error {
	if b.stopping() {
		return ErrClosed
	}
	closed, err := b.whole.Kick(context.Background(), clientID)
	if err == nil && !closed {
		return ErrNotConnected
	}
	return b.closedOr(err)
}

// Ban disconnects and refuses the clients with the ban's ClientID, User or Address, of which it has
// one, until its ExpiresAt if that is set. Their wills are discarded. It replaces a ban on the same,
// and returns the new one with its ID, once that is as durable as an acknowledged message, and holds
// on each node of a cluster that answers.
func (b *Broker) Ban(ban api.Ban) (api.Banned, error) {
	if b.stopping() {
		return api.Banned{}, ErrClosed
	}
	made, err := b.whole.Ban(context.Background(), ban)
	return made, b.closedOr(err)
}

// Unban lifts the ban with an ID.
func (b *Broker) Unban(id string) error {
	if b.stopping() {
		return ErrClosed
	}
	_, _, err := b.whole.Unban(context.Background(), id)
	return b.closedOr(err)
}

// Bans returns the bans in force, the newest first.
func (b *Broker) Bans() (all []api.Ban) {
	for _, ban := range b.conns.Bans.All() {
		all = append(all, ban.Describe())
	}
	return all
}

// closedOr blames a failure on the broker's stopping, if it is.
func (b *Broker) closedOr(err error) error {
	if err != nil && b.stopping() {
		return ErrClosed
	}
	return err
}

// DeleteDisallowed removes the stored messages that have a control character or a
// non-character in their topic or properties, on which a subscriber may hang up: those
// that are queued or in flight, retained values and wills. It returns their number. The
// broker takes no such message, and [Start] logs any that its data directory holds.
func (b *Broker) DeleteDisallowed() (int, error) {
	if b.stopping() {
		return 0, ErrClosed
	}
	removed, err := b.whole.Disallowed(context.Background(), true)
	if err == nil && removed.Incomplete != "" {
		err = errors.New("some may be left: " + removed.Incomplete)
	}
	return removed.Queued + removed.Retained + removed.Wills, err
}

func (b *Broker) logDisallowed(cfg *Config) {
	found, err := b.operator.Disallowed(false, true)
	if err != nil { // a failure stops the broker, which says why
		return
	}
	disallowed.Log(b.logger, found, disallowed.Broker{
		Admin: b.listeners.Admin, TLS: b.loaded.Load().access.AdminTLS, CertFile: cfg.TLS.CertFile,
		TokenIsSet: cfg.Admin.Token != "", DataDir: cfg.Store.Dir,
	})
}

func (c *Config) version() string { return cmp.Or(c.Version, buildVersion()) }

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}

// The errors of the calls on users and roles.
var (
	// ErrUsersOff is returned by all of them unless AuthConfig.Users is set.
	ErrUsersOff = accounts.ErrOff
	ErrNoUser   = accounts.ErrNoUser
	ErrNoRole   = accounts.ErrNoRole
)

// PutUsers adds and changes users, all or none. When it returns, the change is as durable
// as a message, and holds for their connections and sessions, on each node of a cluster that
// answers. Plain passwords are hashed first, which takes some milliseconds each. The context
// ends that, but no change that has begun.
//
// No hook may call it, or any other change to users or roles, since they wait for the loops.
func (b *Broker) PutUsers(ctx context.Context, changes ...api.UserChange) (api.UsersChanged, error) {
	return whileOpen(b, func() (api.UsersChanged, error) { return b.whole.PutUsers(ctx, accounts.Either, changes) })
}

// DeleteUser deletes a user and closes its connections. Its sessions stay.
func (b *Broker) DeleteUser(name string) (api.DeletedUser, error) {
	return whileOpen(b, func() (api.DeletedUser, error) { return b.whole.DeleteUser(context.Background(), name) })
}

// User returns a stored user.
func (b *Broker) User(name string) (api.User, error) { return b.accounts.User(name) }

// Users returns a page of the stored users.
func (b *Broker) Users(query api.UserQuery) (api.UserPage, error) { return b.accounts.Users(query) }

// PutRole adds a role or replaces its rules, for all who hold it.
func (b *Broker) PutRole(name string, rules ...api.Rule) (api.RoleChanged, error) {
	return whileOpen(b, func() (api.RoleChanged, error) {
		return b.whole.PutRole(context.Background(), name, append([]api.Rule{}, rules...))
	})
}

// DeleteRole deletes a role. Its holders keep its name, which grants nothing.
func (b *Broker) DeleteRole(name string) (api.RoleChanged, error) {
	return whileOpen(b, func() (api.RoleChanged, error) { return b.whole.DeleteRole(context.Background(), name) })
}

// Role returns a role.
func (b *Broker) Role(name string) (api.Role, error) { return b.accounts.Role(name) }

// Roles returns a page of the roles: the first, or the one after a page's NextAfter.
func (b *Broker) Roles(after string) (api.RolePage, error) {
	return b.accounts.Roles("", after, api.MaxUserPage)
}

// whileOpen makes a change, unless the broker is stopping.
func whileOpen[T any](b *Broker, change func() (T, error)) (done T, err error) {
	if b.stopping() {
		return done, ErrClosed
	}
	done, err = change()
	if errors.Is(err, log.ErrStopped) {
		err = ErrClosed
	}
	return done, err
}
