package teams

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
)

// A shared vector store or prompt has files, which answers cite just as they cite a team's own. A team's own must
// keep one ID wherever it appears, so a seal cannot tell the two apart. Where such a thing is shared, seals have
// markSeen, and a team deletes a file only if its upload is on record:
//
//	seals1/made   a digest of the host, the team and the file's ID   "1"
const madeTable = "seals1/made"

func (c *Call) madeKey(id string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", c.account.host, c.team, id))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// markOf is for an ID that is no batch's file. If an upload cannot be recorded, its seal is the proof.
func (c *Call) markOf(id string) byte {
	if !c.account.lendsFiles || c.google || c.makesFile && c.account.store(madeTable, c.madeKey(id), "1") != nil {
		return markPlain
	}
	return markSeen
}

// checkMaker is for the deletion of the file in the path.
func (c *Call) checkMaker(ctx context.Context) error {
	if c.mark != markSeen {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	record := c.madeKey(Bare(c.inPath))
	switch values, err := c.account.ledger.Get(ctx, madeTable, record); {
	case err != nil:
		return refusal(stint.CodeStoreUnavailable, http.StatusServiceUnavailable, "Stint cannot check who uploaded this file while its store is down.")
	case values[0] == "":
		return forbidden("Stint has no record that your team uploaded %.120q, so you may read it, but not delete it.", c.inPath)
	}
	c.ends = record
	return nil
}

// forgetDeleted follows a successful answer.
func (c *Call) forgetDeleted() {
	if c.ends != "" {
		_ = c.account.store(madeTable, c.ends, "") // a record that stays names nothing
	}
}

func (k *keyring) store(table, key, value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	_, err := k.ledger.Apply(ctx, ledger.Batch{Ops: []ledger.Op{ledger.Put(table, key, value)}})
	return err
}
