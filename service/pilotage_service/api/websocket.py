"""uvicorn's WebSocket protocol, mended for a shutdown that comes in the middle of a handshake."""

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol


class WebSocketProtocol(WebSocketsSansIOProtocol):
    def shutdown(self) -> None:
        """uvicorn answers such a handshake itself, and would then fail on the application's answer."""
        super().shutdown()
        self.disconnected = self.disconnected or not self.handshake_complete
